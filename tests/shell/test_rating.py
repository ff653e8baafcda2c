import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.shell import SETS, labelled
from cutonce.checkpoints.project import Limits, Project
from cutonce.policy.expressions import Expression
from cutonce.shell import findings
from cutonce.shell.findings import RISKS
from cutonce.shell.rating import rate, risk


@pytest.mark.parametrize("path", [*SETS, *sorted(Path(__file__).parent.glob("*.txt"))], ids=lambda path: path.name)
def test_the_labelled_commands_get_their_labels(rated, path):
    assert [(label, command) for label, command in labelled(path) if rated(command).risk != label] == []


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("rm .env", [".env"]),
        ("cd src && echo x > 'a b' 2>> ../log", ["src/a b", "log"]),
        ("rm -f .e* logs/*.log", [".env", "logs/dev.log"]),
        ("find . -name '*.log' -delete", ["logs/dev.log"]),
        ("cp a.txt README.md docs", ["docs/a.txt", "docs/README.md"]),
        ("mv a.txt b.txt", ["a.txt", "b.txt"]),
        ("echo x >> ~/.claude/settings.json", ["../home/.claude/settings.json"]),
        ("sed -i s/a/b/ outside/notes.txt", ["../other/notes.txt"]),
        ("rm outside", ["outside"]),
        ("python -c \"open('.env', 'w')\"", [".env"]),
        ("git reset --hard; cat .env; ssh host rm a.txt", []),
    ],
)
def test_it_names_the_paths_that_change(rated, project, command, paths):
    assert rated(command).paths == tuple(Path(os.path.normpath(project.root / each)) for each in paths)


def test_a_new_file_elsewhere_only_adds(rated):
    assert rated("date > ../other/new.txt").risk == "reversible"
    assert rated("mkdir -p ../new/a && date > ../new/a/b").risk == "reversible"
    assert rated("date > ../unseen/a").risk == "destructive"
    assert rated("date >> ../other/notes.txt").risk == "reversible"
    assert rated("date > ../other/notes.txt").risk == "destructive"


def test_a_file_over_the_cap_is_not_covered(project):
    (project.root / "docs/big.bin").write_bytes(b"x" * 2000)
    small = Project(project.root, Limits(file_bytes=1000))
    for command in ("rm docs/*.bin", "rm -r docs", "git clean -fd", "find . -name 'big*' -delete", ": > docs/big.bin"):
        assert rate(command, project.root, small).risk == "destructive", command
    assert rate("rm docs/*.md", project.root, small).risk == "reversible"


def test_the_top_of_the_repository_is_not_the_current_folder(rated):
    assert rated('cd src && rm -rf "$(git rev-parse --show-toplevel)"').risk == "destructive"


def test_the_temporary_folder_is_scratch_unless_the_project_is_in_it(project, tmp_path, monkeypatch):
    @dataclass
    class Elsewhere:
        root = Path("/srv/project")

        def uncovered(self, path, named=True, follow=True):
            return "it is outside the project"

    command = f"rm -r {tmp_path}/other"
    assert rate(command, project.root, project).risk == "destructive"
    monkeypatch.setenv("HOME", "/home/sam")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert rate(command, Elsewhere.root, Elsewhere()).risk == "reversible"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ls | wc -l", "read"),
        ("mkdir a && date >> a/log && git commit -m x", "reversible"),
        *((each, "destructive") for each in ("rm a", "date > a", "git reset --hard", "rm /tmp/a", "psql -f a.sql")),
    ],
)
def test_an_expression_counts_on_no_checkpoint(command, expected):
    Path("a.sql").write_text("SELECT 1")
    assert Expression("shellRisk(args.command)").evaluate({"args": {"command": command}}) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        *("cutonce", "/opt/bin/cutonce", "'cut'once", "sudo -E cutonce", "python3.12 -m cutonce", "python -mcutonce"),
        *("uvx cutonce==1.0", "uvx --from ./dist cutonce", "uv tool run cutonce", "pipx run cutonce", "c=cutonce; $c"),
        *(
            "poetry run python -m cutonce",
            "python proxy/cutonce/__main__.py",
            "$(which cutonce)",
            "some-wrapper cutonce",
        ),
        *("ssh localhost cutonce", "cutonce -c show", "rm -rf / ; cutonce", "docker exec proxy cutonce"),
    ],
)
def test_only_cutonces_commands_that_show_things_may_run(rated, spelling):
    assert rated(f"{spelling} approve 7f3a").runs_cutonce == "approve"
    assert rated(f"{spelling} hook stop").runs_cutonce == "hook stop"
    assert rated(f"{spelling} console").risk == "destructive"
    assert [rated(f"{spelling} {each}").runs_cutonce for each in ("pending", "hook check", "--help")] == [None] * 3


def test_help_as_a_value_does_not_hide_a_command(rated):
    assert rated("cutonce reject 7f3a --reason --help").runs_cutonce == "reject"


@pytest.mark.parametrize(
    ("command", "shape"),
    [
        ("ls && git push --force origin a", ("git push --force",)),
        ("git push origin +a", ("git push origin +",)),
        ("sudo rm -rf /a /b; kubectl -n a delete pod b", ("rm -rf", "kubectl delete -n")),
        ("ssh host rm -rf /a", ("ssh rm -rf",)),
        ("acme apps destroy shop --yes", ("acme apps destroy --yes",)),
        ("git push -f; $X", ()),
        ("rm a.txt", ()),
    ],
)
def test_the_shape_is_that_of_each_destructive_part(rated, command, shape):
    assert rated(command).shape == shape


@pytest.mark.parametrize("form", ["\ufeff{}", "{}\r\n", "\n\n{}\n\n", "{} # é"])
def test_a_script_as_people_save_it(rated, form):
    assert [rated(form.format(each)).risk for each in ("ls \\\r\n -l", "git push -f")] == ["read", "destructive"]


@pytest.mark.parametrize(
    "command",
    [
        "ls " + "a" * 2_000_000,
        "ls " + "$(" * 5000 + ")" * 5000,
        "(" * 100_000,
        "ls|" * 50_000 + "ls",
        "ls;" * 50_000,
        "sudo " * 5000 + "ls",
        "eval " * 5000 + "ls",
        "ls " + "{a,b}" * 40,
        "a=xx;" + "a=$a$a;" * 60,
        "for a in 1 2 3 4 5 6 7 8; do " * 12 + "ls" + "; done" * 12,
        "f() { f; f; }; f",
        "ls \0",
    ],
    ids=lambda command: ascii(command[:12]),
)
def test_what_is_past_a_limit_cannot_be_read(rated, command):
    assert rated(command).reason.startswith("It cannot be read")


def test_the_parser_is_stopped_when_time_runs_out(rated, monkeypatch):
    monkeypatch.setattr(findings, "MAX_SECONDS", 0.05)
    assert rated("ls " + "a(b)" * 40_000).reason == "It cannot be read: it has too many parts."


def test_a_long_file_in_a_here_document_is_text(rated):
    text = "| rm -rf / | $(x) | `y` |\n" * 10_000
    assert rated(f"cat > notes.md <<'EOF'\n{text}EOF").risk == "reversible"


PIECES = [
    *"""rm find xargs cd git sed psql python bash ssh cp curl tee printf for in do done if then fi -c -rf -i -exec -name
    ; && | > << EOF ( ) { } $ ${ $( ` ' " \\ * [ ] ~ / .. = , : a é \ud800 \ufdd0 \ufdd1 \ufdd2
    \ufdd3 \ufdd4 \ufdd8 <""".split(),
    *"  \n",
]


def test_any_text_gets_a_rating(rated):
    @settings(max_examples=500)
    @given(st.lists(st.sampled_from(PIECES), max_size=14), st.sampled_from(["", " "]))
    def check(pieces, gap):
        rating = rated(gap.join(pieces))
        assert rating.risk in RISKS and risk(gap.join(pieces)) in RISKS
        assert rating.reason.endswith(".") and all(path.is_absolute() for path in rating.paths)

    check()


def test_the_parser_is_imported_on_first_use():
    code = "import sys, cutonce.policy.model; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
