"""Commands for a first policy."""
