import pytest

from benchmarks.shell import make_project
from cutonce.shell.rating import rate


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return make_project(tmp_path.resolve())


@pytest.fixture
def rated(project):
    return lambda command, programs=None: rate(command, project.root, project, programs)
