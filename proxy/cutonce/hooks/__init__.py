"""The front for a coding agent's own shell and editor.

The client runs `command.py` for each event. That only passes the event to the *resident*, a process that stays, where
`front.py` makes it a call to the backend `client`. `setup.py` installs the hooks and checks them.
"""
