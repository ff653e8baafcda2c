"""The third stage: holds a plan until it may run, and lets one caller claim it."""
