"""`cutonce demo`: an ad-mediation server, a scripted agent, and the real proxy between them."""
