"""OAuth 2.1: finding a service's authorization server, signing a person in, and asking for and checking tokens."""
