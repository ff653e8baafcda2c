import compileall
import contextlib
import gc
import itertools
import os
import py_compile

import pytest
from aiohttp import web
from hypothesis import settings

from cutonce.backends.launcher import Launcher
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.proxy import Proxy
from cutonce.server.app import hosting, listening
from tests.support import programs
from tests.support.fake import Ads, Store
from tests.support.gitea import gitea_server
from tests.support.harness import Clock, Guarded, join
from tests.support.issuer import Provider
from tests.support.postgres import postgres_server
from tests.support.slow import is_slow

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(10_000)  # As in the `cutonce` command.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # The tests and all that they import stay to the end, so a full collection need not look at them.


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """Many images set PYTHONDONTWRITEBYTECODE, and each `cutonce` that a test starts would compile its source anew."""
    for folder in ("proxy", "adapters"):
        compileall.compile_dir(
            programs.ROOT / folder, quiet=2, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH
        )


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's policy or ledger, and every one finds the outside programs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUTONCE_POLICY", raising=False)
    monkeypatch.setenv("CUTONCE_LEDGER", f"sqlite:///{tmp_path}/ledger.db")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", programs.PATH)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def gitea():
    with gitea_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def either_ledger(request, isolated, monkeypatch):
    """Runs a test on each kind of database, and gives the ledger's URL."""
    if request.param == "postgresql":
        monkeypatch.setenv("CUTONCE_LEDGER", request.getfixturevalue("postgres").new_database())
    return os.environ["CUTONCE_LEDGER"]


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def host(stack, monkeypatch):
    """Serves a fake, and puts its address in an environment variable."""

    async def host(fake, variable):
        fake.url = await stack.enter_async_context(hosting(fake.application(), "127.0.0.1:0")) + "/mcp"
        monkeypatch.setenv(variable, fake.url)
        return fake

    return host


@pytest.fixture
async def ads(host):
    return await host(Ads(), "ADS_URL")


@pytest.fixture
async def store(host):
    return await host(Store(a=1, b=2, c=3), "S_URL")


@pytest.fixture
async def provider(stack, monkeypatch):
    provider, app = Provider(), web.Application()
    app.router.add_get("/keys", provider.publish)
    provider.url = await stack.enter_async_context(hosting(app, "127.0.0.1:0")) + "/keys"
    monkeypatch.setenv("JWKS", provider.url)
    return provider


@pytest.fixture
def write_policy(tmp_path):
    numbers = itertools.count(1)

    def write(*parts):
        path = tmp_path / f"policy{next(numbers)}.yaml"
        path.write_text(join(*parts))
        return path

    return write


@pytest.fixture
def guard(stack, write_policy):
    """Starts a proxy on a policy given in parts. All of a test's proxies share its ledger, as do its commands."""

    async def guard(*parts, read_only=False, http=False):
        path = write_policy(*parts)
        ledger = await stack.enter_async_context(Ledger(os.environ["CUTONCE_LEDGER"], Clock()))
        proxy = await stack.enter_async_context(Proxy(load(path), ledger, Launcher(), read_only=read_only))
        guarded = Guarded(proxy, path)
        if http:
            guarded.url = await stack.enter_async_context(listening(proxy, "127.0.0.1:0"))
        await proxy.verify_start()
        return guarded

    return guard
