"""Follows the policy file. A version that is bad in any way changes nothing."""

import asyncio
import contextlib
import gc
import logging
from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path

from pydantic.alias_generators import to_snake

from cutonce.errors import UserError
from cutonce.policy.loading import PolicyFile, load
from cutonce.proxy.executor import Executor

log = logging.getLogger(__name__)

_READ_AT_START = ("ledger", "server.listen", "limits.messageBytes", "limits.sessions", "limits.callsInFlight")


class Reloader:
    def __init__(self, executor: Executor, vet: Callable[[PolicyFile], None] = lambda file: None) -> None:
        """`vet` raises a `UserError` for a policy that is good in itself, but not for this process."""
        self._executor = executor
        self._vet = vet
        self._first = executor.file.policy
        self._seen = self._contents()
        self._turn = asyncio.Lock()

    async def reload(self) -> bool:
        executor = self._executor
        async with self._turn:
            self._seen = self._contents()
            try:
                self._vet(file := load(executor.file.files[0]))
                await executor.adopt(file)
            except UserError as error:
                executor.metrics.reload_success.set(0)
                for line in str(error).splitlines():
                    log.error("reload failed, and the old policy stays: %s", line)
                return False
            self._seen = self._contents() | self._seen  # It may have named a new pack.
        gc.collect()  # Replaced policies are old cycles, which Python may not look at for hours.
        executor.metrics.reload_success.set(1)
        log.info("reloaded the policy")
        for key in _READ_AT_START:
            read = attrgetter(to_snake(key))
            if read(file.policy) != read(self._first):
                log.warning("the new `%s` takes effect at the next start", key)
        return True

    async def watch(self) -> None:
        """Reloads on any change. Editors and Kubernetes replace files, so it is their folders that are watched."""
        from watchfiles import awatch

        files = [each for path in self._executor.file.files for each in (path.absolute(), path.resolve())]
        names = {path.name for path in files} | {"..data"}
        folders = {path.parent for path in files}
        async for _ in awatch(
            *folders,
            recursive=False,
            watch_filter=lambda change, path: Path(path).name in names,
            # Looking now and then as well covers a new pack, and file systems that send no events.
            yield_on_timeout=True,
            rust_timeout=2000,
        ):
            if not self._contents().items() <= self._seen.items():
                await self.reload()

    def _contents(self) -> dict[Path, bytes | None]:
        return contents(self._executor.file.files)


def contents(files: Iterable[Path]) -> dict[Path, bytes | None]:
    """None for a file that cannot be read."""
    found: dict[Path, bytes | None] = dict.fromkeys(files)
    for path in found:
        with contextlib.suppress(OSError):
            found[path] = path.read_bytes()
    return found
