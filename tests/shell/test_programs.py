import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from cutonce.cli import main
from cutonce.errors import UserError
from cutonce.policy.loading import load
from cutonce.policy.shell import Shell
from cutonce.shell.programs import built_in_entries

POLICY = """
version: 1
backends: {server: {command: server}}
shell:
  programs:
    acme acmectl:
      options: --env -o
      rules:
        - {overwrites: -o}
        - read: status|logs
        - {destructive: promote --env=prod*, reason: changes what customers see}
        - {reversible: on-host, runs: 2, where: remote}
    git:
      rules:
        - destructive: push ... main
    cutonce:
      rules: [read: ...]
"""


def policy(text):
    Path("policy.yaml").write_text(text)
    return load(Path("policy.yaml"), {}).policy


def test_the_built_in_programs_are_what_a_policy_could_say():
    assert all(Shell.model_validate({"programs": entries}).programs for entries in built_in_entries())


@pytest.mark.parametrize(
    ("command", "risk"),
    [
        ("acmectl --env prod status", "read"),
        ("acme logs -o /etc/hosts", "destructive"),
        ("acme promote --env=production", "destructive"),
        ("acme promote --env staging", "reversible"),
        ("acme on-host web1 rm a.txt", "destructive"),
        ("git push origin main", "destructive"),
        ("git push origin topic", "reversible"),
        ("git -C src status", "read"),
        ("cutonce approve 7f3a", "destructive"),
    ],
)
def test_a_policy_adds_to_them(rated, command, risk):
    assert rated(command, policy(POLICY).shell.known).risk == risk


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        ("{read: a, destructive: b}", "only one of"),
        ("{read: '~('}", "not valid"),
        ("{read: ''}", "cannot be empty"),
        ("{deletes: everything}", "`everything` names no argument"),
        ("{delete: all}", "Did you mean `deletes`"),
    ],
)
def test_a_wrong_rule_is_explained(rule, error):
    with pytest.raises(UserError, match=error):
        policy(POLICY.replace("{overwrites: -o}", rule))


def classify(commands, *flags):
    Path("commands.json").write_text(json.dumps(commands))
    return CliRunner().invoke(main, ["classify", "--shell", "commands.json", *flags])


def test_classify_rates_commands_as_if_run_here(project, monkeypatch):
    monkeypatch.chdir(project.root / "src")
    assert json.loads(classify(["ls", "rm ../a.txt", "rm ../../a.txt"], "--json").stdout) == [
        {"command": "ls", "risk": "read", "reason": "It only reads."},
        {"command": "rm ../a.txt", "risk": "reversible", "reason": "It deletes `../a.txt`."},
        {
            "command": "rm ../../a.txt",
            "risk": "destructive",
            "reason": "It deletes `../../a.txt`, which no checkpoint of the project holds.",
        },
    ]
    assert classify(["ls\n: \x1b[2J"]).stdout == "ls\\n: \\x1b[2J  read         It only reads.\n"


def test_classify_reads_only_a_policy_that_it_is_given():
    Path("cutonce.yaml").write_text(POLICY)
    assert "reversible" in classify(["acme status"]).stdout
    assert "only reads" in classify(["acme status"], "-c", "cutonce.yaml").stdout


@pytest.mark.parametrize(
    ("commands", "error"), [({"a": 1}, "not a list of commands"), (["ls", 3], "number 2 is not text")]
)
def test_classify_explains_a_wrong_file(commands, error):
    done = classify(commands)
    assert done.exit_code == 2 and error in done.stderr
