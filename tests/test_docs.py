"""The manual's examples load, its links lead somewhere, and its references are up to date."""

import re
from pathlib import Path

import pytest
import yaml

from cutonce.authoring.test_file import load_suite
from cutonce.authoring.verify import VerifySpec
from cutonce.cli import main
from cutonce.policy.loading import load
from docs import generate
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = [ROOT / f"{name}.md" for name in ("CHANGELOG", "CONTRIBUTING", "SECURITY")]
EXAMPLES = {
    f"{page.name}-{i}": text
    for page in PAGES
    for i, text in enumerate(re.findall(r"^```ya?ml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE), 1)
}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def whole(text):
    """An excerpt as a policy, with a backend for each one that it mentions."""
    keys = yaml.safe_load(text)
    if re.search(r"\bself\.", text):
        Path("pack.yaml").write_text(text)
        return "version: 1\nbackends: {server: {command: server, pack: ./pack.yaml}}"
    if "backends" not in keys:
        names = re.findall(r"(?:(?:tools?|call|replaces): \[?\"?|^  )(\w+)\.[\w*]", text, re.MULTILINE) or ["server"]
        text += yaml.safe_dump({"backends": {name: {"command": "server"} for name in names}})
    return text if "version" in keys else f"version: 1\n{text}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_loads(name):
    text, path = EXAMPLES[name], Path("example.yaml")
    if "tests" in yaml.safe_load(text):
        path.write_text(text)
        assert load_suite(path)
    elif "calls" in yaml.safe_load(text):
        assert VerifySpec.model_validate(yaml.safe_load(text))
    else:
        path.write_text(whole(text))
        variables = re.findall(r"\$\{(\w+)\}", text)
        assert load(path, {each: f"http://127.0.0.1/{each}" for each in variables}).policy.backends


@pytest.mark.parametrize("page", PAGES + OTHERS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE) if anchor and target.exists() else []
        anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        return anchor in anchors if anchor else target.exists()

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)) if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.name)
def test_a_reference_is_up_to_date(page):
    assert generate.MARKED.search(page.read_text())
    assert page.read_text() == generate.generated(page), f"docs/{page.name} is out of date. Run `make docs`."


def test_every_key_and_function_has_a_meaning():
    generated = "".join(found[0] for found in generate.MARKED.finditer(generate.generated(generate.PAGES[0])))
    assert re.findall(r"^\| (`.*?`).*\|  \|$", generated, re.MULTILINE) == [], "Give each a description."


def test_every_command_and_flag_is_in_the_reference():
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#|\Z)", (ROOT / "docs/commands.md").read_text(), re.S | re.M))
    assert sections.keys() == main.commands.keys()
    options = [(name, p.opts) for name, each in main.commands.items() for p in each.params if p.opts[0][0] == "-"]
    assert [(name, flags) for name, flags in options if not any(flag in sections[name] for flag in flags)] == []
