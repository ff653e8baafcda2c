"""Whether two evaluations of an agent differ by more than chance."""
