"""The first stage: from an agent's name and arguments to the call that they stand for."""
