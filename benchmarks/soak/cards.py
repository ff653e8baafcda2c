"""An MCP server on stdio that keeps cards in a SQLite file. Now and then it dies just before or just after a write."""

import json
import os
import random
import sqlite3
import sys

from benchmarks.rig.backend import Backend, Json, serve_stdio, tool

PACK = """
version: 1
rules: [{tools: self.get_card, risk: read}]
resources:
  card:
    key: [id]
    read: self.get_card
    value: result.data
    absent: result.text == 'not found'
    put: self.put_card
    update: self.resize_card
    delete: self.delete_card
"""
TABLE = "CREATE TABLE cards (id text PRIMARY KEY, title text, size integer)"
WRITES = {
    "put_card": "REPLACE INTO cards VALUES (:id, :title, :size)",
    "resize_card": "UPDATE cards SET size = :size WHERE id = :id",
    "delete_card": "DELETE FROM cards WHERE id = :id",
}


def connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None, timeout=60)
    db.execute("PRAGMA synchronous = OFF")
    return db


class Cards(Backend):
    def __init__(self, path: str, deaths: float) -> None:
        """`deaths` is the share of writes at which it dies."""
        self._db, self._deaths = connect(path), deaths
        self.tools = [
            tool("get_card", id="string"),
            tool("put_card", id="string", title="string", size="integer"),
            tool("resize_card", id="string", size="integer"),
            tool("delete_card", id="string"),
        ]

    def call(self, name: str, args: Json) -> str:
        if name in WRITES:
            self._risk_death()
            self._db.execute(WRITES[name], args)
            self._risk_death()
        row = self._db.execute("SELECT id, title, size FROM cards WHERE id = :id", args).fetchone()
        return json.dumps(dict(zip(("id", "title", "size"), row, strict=True))) if row else "not found"

    def _risk_death(self) -> None:
        if random.random() < self._deaths / 2:
            os._exit(1)


if __name__ == "__main__":
    serve_stdio(Cards(sys.argv[1], float(sys.argv[2])))
