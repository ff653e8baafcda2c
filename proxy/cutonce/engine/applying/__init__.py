"""The last stage: journals and sends a plan's writes, and rolls them back after a failure or a crash."""
