import json

import pytest

from cutonce.server.app import hosting
from tests.support.service import Recorder, described


@pytest.fixture
def record(stack):
    async def record():
        recorder = Recorder()
        recorder.url = await stack.enter_async_context(hosting(recorder.application(), "127.0.0.1:0"))
        return recorder

    return record


@pytest.fixture
async def service(record):
    return await record()


@pytest.fixture
def api(guard, service, tmp_path):
    """Starts a proxy that lets everything through, on some `paths` or a whole description."""

    async def api(description, policy="gates: {reversible: allow, destructive: allow}", **backend):
        (tmp_path / "api.json").write_text(json.dumps(described(description)))
        backend = {"openapi": "api.json", "url": service.url, **backend}
        return await guard("version: 1", f"backends: {json.dumps({'api': backend})}", policy)

    return api
