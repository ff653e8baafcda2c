"""The second stage: the writes that a call would make. Only reads reach a backend from here."""
