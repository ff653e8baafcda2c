"""Two backends that keep state, and a way round the proxy to read and change it.

Cards are a resource, in a SQLite file. Customers and their orders are rows in PostgreSQL, behind postgres-mcp.
"""

import contextlib
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import asyncpg

from benchmarks.rig import servers
from benchmarks.soak import cards
from tests.support.programs import need

TABLES = """
CREATE TABLE customers (id text PRIMARY KEY, points int NOT NULL);
CREATE TABLE orders (
    customer text REFERENCES customers ON DELETE CASCADE, id int, total int, PRIMARY KEY (customer, id)
)
"""
Values = dict[str, int]
"""All that is kept under one name: the `card`'s size, the `customer`'s points, and the total of each `order N`."""
FIRST: Values = {"card": 1, "customer": 0, "order 1": 10, "order 2": 20, "order 3": 30}


class Shop:
    def __init__(self, folder: Path, url: str, deaths: float) -> None:
        self._file, self._pack, self._url, self._deaths = str(folder / "cards.db"), folder / "cards.yaml", url, deaths

    def backends(self) -> dict[str, Any]:
        args = ["-m", cards.__name__, self._file, str(self._deaths)]
        sql = {"command": need("postgres-mcp"), "env": {"DATABASE_URI": self._url}, "vars": {"trustUndo": True}}
        return {
            "cards": {"command": sys.executable, "args": args, "cwd": str(servers.ROOT), "pack": str(self._pack)},
            "shop": sql | {"pack": "postgres-pro"},
        }

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._pack.write_text(cards.PACK)
        with contextlib.closing(cards.connect(self._file)) as self._cards:
            self._cards.execute(cards.TABLE)
            async with asyncpg.create_pool(self._url, min_size=1, max_size=2) as self._rows:
                await self._rows.execute(TABLES)
                yield

    async def stock(self, name: str) -> None:
        """Gives a new name its `FIRST` values."""
        self._cards.execute("INSERT INTO cards VALUES (?, 'First', 1)", [name])
        await self._rows.execute("INSERT INTO customers VALUES ($1, 0)", name)
        await self._rows.execute("INSERT INTO orders SELECT $1, i, i * 10 FROM generate_series(1, 3) i", name)

    async def read(self, name: str) -> Values:
        query = """SELECT 'customer', points FROM customers WHERE id = $1
            UNION ALL SELECT 'order ' || id, total FROM orders WHERE customer = $1"""
        rows = map(tuple, await self._rows.fetch(query, name))
        return dict([*self._cards.execute("SELECT 'card', size FROM cards WHERE id = ?", [name]), *rows])

    async def change(self, name: str, key: str, value: int) -> None:
        if key == "card":
            self._cards.execute("UPDATE cards SET size = ? WHERE id = ?", [value, name])
        elif key == "customer":
            await self._rows.execute("UPDATE customers SET points = $2 WHERE id = $1", name, value)
        else:
            query = "UPDATE orders SET total = $2 WHERE customer = $1 AND 'order ' || id = $3"
            await self._rows.execute(query, name, value, key)
