"""JSON values, whoever wrote them: their digests, places, schemas and secrets, and their text for people."""
