"""Calls, SQL, undos, rewinds and restarts, while backends are killed, writes are frozen and the policy is reloaded.

Exits with 1 unless every call is answered, every write was allowed and agrees with its answer, and the proxies' size
stays flat.
"""

import asyncio
import tempfile
from pathlib import Path

import click

from benchmarks.soak import disruptions
from benchmarks.soak.changes import Changes
from benchmarks.soak.clients import Clients
from benchmarks.soak.deployment import Deployment
from benchmarks.soak.restarts import Restarts
from benchmarks.soak.rewinds import Rewinds
from benchmarks.soak.shop import Shop
from benchmarks.soak.sizes import Sizes
from tests.support.postgres import postgres_server

SHOPPERS = 4
DEATHS = 0.05
"""The share of writes at which the server of cards dies."""


async def soak(deployment: Deployment, shop: Shop, count: int) -> None:
    clients, rewinds, restarts = Clients(deployment), Rewinds(deployment), Restarts(deployment)
    changes, sizes = Changes(deployment, shop), Sizes(deployment)
    async with changes.running(), deployment.running():
        await asyncio.gather(
            disruptions.keep_killing(deployment),
            disruptions.keep_editing(deployment),
            disruptions.keep_freezing(deployment),
            sizes.keep_measuring(),
            rewinds.work(),
            restarts.work(),
            *map(clients.work, range(count)),
            *map(changes.work, range(SHOPPERS)),
        )
        await clients.collect()
        await changes.collect()
        await deployment.account(clients, changes, rewinds, restarts)
    for what, times in sorted(deployment.counts.items()):
        print(f"{times:>9,} {what}")
    sizes.report()


@click.command(help=__doc__)
@click.option("--seconds", default=300, type=click.IntRange(6, 3600))
@click.option("--clients", default=20, type=click.IntRange(1, 500))
@click.option("--ledger", help="The URL of an empty database. Default: a new SQLite file.")
def main(seconds: int, clients: int, ledger: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        shop = Shop(Path(folder), postgres.new_database(), DEATHS)
        deployment = Deployment(Path(folder), seconds, ledger or f"sqlite:///{folder}/ledger.db", shop.backends())
        asyncio.run(soak(deployment, shop, clients))
    print(*deployment.faults[:20], f"{len(deployment.faults)} faults", sep="\n")
    raise SystemExit(bool(deployment.faults))


if __name__ == "__main__":
    main()
