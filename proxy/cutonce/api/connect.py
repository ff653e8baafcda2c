"""Opens a connection of either kind."""

import os
from contextlib import AbstractAsyncContextManager

from cutonce.api.connection import Connection
from cutonce.calls.caller import SESSION_NAME, is_session_name


def connect(
    to: str | os.PathLike[str], *, key: str | None = None, session: str | None = None
) -> AbstractAsyncContextManager[Connection]:
    """Starts a proxy in this process from a policy file, or connects to the one at a URL.

    `key` is an agent's key or JWT. `session` names the conversation, so that it can be rewound as a whole.
    """
    key, session = key and key.strip(), session and session.strip()  # A key from a file ends in a newline.
    if session and not is_session_name(session):
        raise ValueError(f"`session` must be {SESSION_NAME}.")
    if key and not key.isprintable():
        raise PermissionError("`key` has a control character, which no key or JWT has.")
    if isinstance(to, str) and to.startswith(("http://", "https://")):
        from cutonce.api.remote import reach

        return reach(to, key, session)
    from cutonce.api.local import start  # The engine is slow to load, and a client of another does not need it.

    return start(os.fspath(to), key, session)
