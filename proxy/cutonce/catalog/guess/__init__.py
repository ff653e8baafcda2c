"""The risk of a tool that no rule mentions. Start at `guess`."""
