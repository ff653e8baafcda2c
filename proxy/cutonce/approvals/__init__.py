"""People and plans: how a plan is put to a person, and what they can do with it."""
