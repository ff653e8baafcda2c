"""Gives a session to each call that names none. All that serves one client process shares a session."""

import asyncio
import os
import socket

import psutil
from cachetools import LRUCache

from cutonce.calls.caller import LOCAL, Caller
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import LedgerError
from cutonce.ledger.sessions import PAUSE, SessionRecord, new_id
from cutonce_adapters.base import Json

_MOST_CALLERS = 10_000
_PATIENCE = 1.0
_LAUNCHERS = {"sh", "bash", "dash", "zsh", "fish", "env", "nice", "timeout", "uv", "uvx", "pipx", "poetry", "mise"}
"""Programs that stand between a client and the command that it was set up to run."""


class UnnamedSessions:
    """A caller's calls with no session form one, until a pause. Only the first of them asks the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._latest = LRUCache[str, tuple[str, float]](_MOST_CALLERS)

    async def of(self, caller: Caller) -> Caller:
        now = self._ledger.clock()
        session, last = self._latest.get(caller.id, ("", now))
        if not session or now - last >= PAUSE:
            try:
                async with asyncio.timeout(_PATIENCE):
                    session = await self._ledger.sessions.for_caller(caller.id)
            except (LedgerError, TimeoutError):  # A read does not depend on the ledger.
                session = new_id()
        self._latest[caller.id] = session, now
        return caller.in_session(session)


async def stdio_caller(ledger: Ledger) -> Caller:
    """For this process, as a stdio proxy. It joins its client's hooks, and its client's proxies that still run."""
    own = own_process()

    def choose(last: SessionRecord | None) -> Json:
        if last and ((running := _running(last)) or not last.proxies):
            return {"id": last.id, "proxies": [*running, own]}
        return {"id": new_id(), "proxies": [own], "folder": os.getcwd()}

    link = client_of(os.getpid()) or own
    return LOCAL.in_session(await ledger.sessions.link(LOCAL.id, link, choose))


async def hook_caller(
    ledger: Ledger, session_id: str, pid: int, client: str, folder: str, *, moves: bool = False
) -> Caller:
    """For a hook's event. `pid` is that of the hook's command, which must still be running.

    The session is that of a stdio proxy which serves the same client process, and else `session_id`. It stays the
    same for a `session_id`, so the answer may be kept. It keeps its first folder too, unless it `moves`.
    """

    def choose(last: SessionRecord | None) -> Json:
        chosen = known or (last.id if last and _running(last) else session_id)
        return {"id": chosen, "alias": session_id, "client": client} | (
            {"folder": folder} if moves or not known else {}
        )

    known = await ledger.sessions.by_alias(LOCAL.id, session_id)
    link = client_of(pid) or f"hook/{session_id}"
    return LOCAL.in_session(await ledger.sessions.link(LOCAL.id, link, choose))


def _running(session: SessionRecord) -> list[str]:
    return [name for name in session.proxies or () if not has_ended(name)]


def own_process() -> str:
    return _process_name(psutil.Process())


def client_of(pid: int) -> str | None:
    """Names the program that started a process. None if that cannot be seen, as in a container."""
    try:
        parent = psutil.Process(pid).parent()
        while parent and parent.name() in _LAUNCHERS and len(parent.cmdline()) > 1:
            parent = parent.parent()
        return _process_name(parent) if parent and parent.pid > 1 else None
    except psutil.Error:
        return None


def has_ended(name: str) -> bool:
    """False for a process of another machine."""
    host, _, pid = name.rsplit("/", 2)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        return _process_name(process) != name or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _process_name(process: psutil.Process) -> str:
    """A pid alone would not do, as it is used again, and on other machines."""
    return f"{socket.gethostname()}/{process.create_time():.2f}/{process.pid}"
