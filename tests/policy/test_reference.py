"""The reference pages say what the code does."""

import json
import re
from pathlib import Path

from cutonce.authoring import test_file
from cutonce.authoring.test_runner import run_suite
from cutonce.policy.expressions import Expression
from tests.support.programs import ROOT


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def test_the_example_expressions_have_their_values():
    section = page("policy-reference").partition("### Examples")[2].partition("\n#")[0]
    args = json.loads(re.search(r"`(\{.*\})`", section)[1])
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \|$", section, re.MULTILINE)
    assert len(rows) > 10
    assert [(source, json.dumps(Expression(source).evaluate({"args": args}))) for source, _ in rows] == rows


async def test_the_example_test_file_passes():
    Path("crm.test.yaml").write_text(re.search(r"```yaml\n(policy:.*?)```", page("policies"), re.DOTALL)[1])
    [outcome] = await run_suite(test_file.load_suite(Path("crm.test.yaml")))
    assert outcome.failures == []
