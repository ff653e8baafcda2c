import os

import pytest

from tests.support.programs import need
from tests.support.scratch_project import Scratch


@pytest.fixture
def plain(tmp_path):
    need("git")
    scratch = Scratch(tmp_path, file_bytes=2**22)
    scratch.sh("mkdir src; echo a > a; echo b > b; echo c > src/c; echo .env > .gitignore; echo KEY=1 > .env")
    return scratch


@pytest.fixture
def repo(plain):
    """With git 2.45 or later, `CHECKPOINT_INIT=--ref-format=reftable` tries the other way of keeping refs."""
    plain.sh(f"git init -qb main {os.environ.get('CHECKPOINT_INIT', '')}; git add .; git commit -qm first")
    return plain
