"""What every package knows of a call: who makes it, and what it is answered with."""
