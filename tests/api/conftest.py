import importlib
import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT


@pytest.fixture
def shop(monkeypatch):
    """Saves the manual's files, and gives a function that returns order 7."""
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        Path(name).write_text(text)
    importlib.invalidate_caches()
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda: sys.modules["shop"].get_order(7)
    sys.modules.pop("shop", None)
