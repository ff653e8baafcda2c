"""An OAuth 2.1 client: finding a service's authorization server, signing a person in, and asking for tokens."""
