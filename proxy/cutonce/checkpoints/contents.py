"""Bytes and lists of entries, each kept once under its digest, in one SQLite file for each project.

Git's trees would not do: they have two modes for a file and no empty folder, and one change rewrites a whole tree.
Here anything long is kept in parts, so a change costs only the parts that it touches.
"""

import errno
import hashlib
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cutonce.checkpoints.entries import Entry, Kind

PART_BYTES = 2**18
_PART_ENTRIES = 128
_LIST = "L"  # Starts the digest of a list of parts.

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS parts (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS gone (name TEXT PRIMARY KEY, since REAL NOT NULL);
COMMIT;
"""


class Contents:
    """One transaction. Whoever opens it holds the project's lock."""

    def __init__(self, path: Path, keep_free: int = 0) -> None:
        self.database = sqlite3.connect(path)
        self._folder = path.parent
        self._keep_free = keep_free
        self._room = 0
        self._nodes: dict[str, dict[str, Entry]] = {}
        self.database.execute("PRAGMA secure_delete = OFF")  # Or pruning needs as much room as it frees.
        if not self.generation:
            self.database.executescript(_SCHEMA)
            self._renew()

    @property
    def generation(self) -> int:
        """Changes when anything is deleted, so that other processes stop trusting what they remember."""
        return int(self.database.execute("PRAGMA user_version").fetchone()[0])

    def claim(self, size: int) -> None:
        """Refuses, before they are written, bytes that would leave the disk too full."""
        if size > self._room:
            self._room = min(shutil.disk_usage(self._folder).free - self._keep_free, size + 2**24)
            if size > self._room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._folder))
        self._room -= size

    def put(self, parts: Iterable[bytes]) -> str:
        digests = [self._put(part) for part in parts] or [self._put(b"")]
        return digests[0] if len(digests) == 1 else self._put(" ".join(digests).encode(), _LIST)

    def get(self, digest: str) -> Iterator[bytes]:
        return map(self._get, self._parts(digest))

    def text(self, entry: Entry) -> str:
        """What a file holds, or what a link or a ref points to."""
        return os.fsdecode(b"".join(self.get(entry.value))) if entry.kind == Kind.FILE else entry.value

    def put_node(self, entries: Mapping[str, Entry]) -> str:
        parts: list[list[bytes]] = [[]]
        for name in sorted(entries):
            kind, value, mode, size = entries[name]
            encoded = os.fsencode(name)
            parts[-1].append(b"%b\0%b\0" % (encoded, os.fsencode(f"{kind} {mode} {size} {value}")))
            if zlib.crc32(encoded) % _PART_ENTRIES == 0:  # By name, so that a new entry moves no other cut.
                parts.append([])
        return self.put(b"".join(part) for part in parts if part)

    def node(self, digest: str | None) -> dict[str, Entry]:
        if digest is None:
            return {}
        if digest not in self._nodes:
            self._nodes[digest] = self._entries(self._parts(digest))
        return self._nodes[digest]

    def unlike(self, one: str | None, other: str | None) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """The entries of two nodes, less the parts that they share."""
        ones, others = (set(self._parts(each) if each else ()) for each in (one, other))
        return self._entries(ones - others), self._entries(others - ones)

    def keep_only(self, roots: Iterable[str]) -> None:
        needed: set[str] = set()
        opened: set[str] = set()  # Apart from `needed`, as a file may have the very bytes of a node.
        waiting = list(roots)
        while waiting:
            needed.add(digest := waiting.pop())
            fresh = set(self._parts(digest)) - opened
            opened |= fresh
            for entry in self._entries(fresh).values():
                if entry.kind == Kind.FOLDER:
                    waiting.append(entry.value)
                elif entry.kind == Kind.FILE:
                    needed.update((entry.value, *self._parts(entry.value)))
        needed |= opened
        dead = [row for row in self.database.execute("SELECT digest FROM parts") if row[0] not in needed]
        self.database.executemany("DELETE FROM parts WHERE digest = ?", dead)
        self._renew()

    def _renew(self) -> None:
        self.database.execute(f"PRAGMA user_version = {int.from_bytes(os.urandom(3)) + 1}")

    def _put(self, data: bytes, prefix: str = "") -> str:
        digest = prefix + hashlib.sha256(data).hexdigest()[:32]
        if not self.database.execute("SELECT 1 FROM parts WHERE digest = ?", (digest,)).fetchone():
            # Much ignored data is compressed already, and trying again would be most of the time taken.
            packed = zlib.compress(data, 1 if len(zlib.compress(data[:4096], 1)) < 4000 else 0)
            self.claim(len(packed))
            self.database.execute("INSERT INTO parts VALUES (?, ?)", (digest, packed))
        return digest

    def _get(self, digest: str) -> bytes:
        if not (row := self.database.execute("SELECT data FROM parts WHERE digest = ?", (digest,)).fetchone()):
            raise sqlite3.DatabaseError(f"part {digest} is missing")
        return zlib.decompress(row[0])

    def _parts(self, digest: str) -> list[str]:
        return self._get(digest).decode().split() if digest.startswith(_LIST) else [digest]

    def _entries(self, parts: Iterable[str]) -> dict[str, Entry]:
        entries = {}
        for part in parts:
            fields = os.fsdecode(self._get(part)).split("\0")
            for name, rest in zip(fields[0:-1:2], fields[1::2], strict=True):
                kind, mode, size, value = rest.split(" ", 3)
                entries[name] = Entry(kind, value, int(mode), int(size))
        return entries
