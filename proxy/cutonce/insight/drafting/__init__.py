"""Turns the runs of a routine into an intent. Start at `intents`."""
