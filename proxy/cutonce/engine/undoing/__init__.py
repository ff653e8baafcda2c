"""Taking back: the undo that is stored with a write, and the plan that takes recorded writes back."""
