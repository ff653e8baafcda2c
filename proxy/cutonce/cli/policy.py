"""Commands for writing a policy."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutonce.cli.common import json_option, load_policy, parse_arguments, person, policy_option, print_json, say
from cutonce.cli.plans import confirm, yes_option
from cutonce.errors import NotPossible
from cutonce.values.text import counted

if TYPE_CHECKING:
    from cutonce.backends.launcher import BackendHandle
    from cutonce.policy.loading import PolicyFile
    from cutonce.policy.pins import Pins


@click.command()
@policy_option
@click.option("--offline", is_flag=True, help="Start no backend.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
async def check(path: Path | None, offline: bool, strict: bool) -> None:
    """Validate a policy, and compare it with its backends' tools."""
    from cutonce.authoring.sandbox import inspected
    from cutonce.catalog.catalog import Catalog
    from cutonce.catalog.review import review
    from cutonce.policy.fields import Risk
    from cutonce.policy.pins import Pins
    from cutonce.policy.source import PolicyError

    file = load_policy(path)
    async with contextlib.nullcontext(dict[str, "BackendHandle"]()) if offline else inspected(file) as handles:
        listed = {name: handle.backend.tools for name, handle in handles.items()}
        errors, warnings = review(file, catalog := Catalog(file.policy, listed, pins=file.pins), handles)
        down = _report_down(file, handles)
    say(*(f"{warning.place}: warning: {warning.message}" for warning in warnings), err=True)
    if errors:
        raise PolicyError(errors)
    if down:
        raise NotPossible("The policy is valid, but could not be compared with every backend. `--offline` skips that.")
    if file.pins and not offline and _report_changes(file.pins, Pins.of(listed)):
        raise NotPossible("The tools differ from the lock file. If these changes are right, run `cutonce lock`.")
    for name in handles:
        if writes := [each for each in catalog.tools.values() if each.backend == name and each.risks - {Risk.READ}]:
            previews, undos = sum(each.has_preview for each in writes), sum(each.may_have_undo for each in writes)
            say(f"`{name}` has {counted(len(writes), 'write tool')}: {previews} with a preview, {undos} with an undo.")
    if warnings:
        say(f"The policy is valid, with {counted(len(warnings), 'warning')}.")
        raise SystemExit(int(strict))
    say("The policy is good.")


@click.command()
@policy_option
async def lock(path: Path | None) -> None:
    """Pin the backends' tool definitions, so that a new or changed tool is withheld."""
    from cutonce.authoring.sandbox import inspected
    from cutonce.policy.pins import Pins, pins_path

    file = load_policy(path)
    async with inspected(file) as handles:
        if _report_down(file, handles):
            raise NotPossible("Nothing was written. Locking needs every backend to be up.")
        pins = Pins.of({name: handle.backend.tools for name, handle in handles.items()})
    if file.pins:
        _report_changes(file.pins, pins)
    pins.write(target := pins_path(file.files[0]))
    say(f"Pinned {counted(len(pins.tools), 'tool')} in {target}.")


@click.command()
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@policy_option
@click.option("--caller", default="local", metavar="ID", help="Who calls. Default: local.")
@click.option("--role", "roles", multiple=True, metavar="ROLE", help="A role of the caller. Can be repeated.")
@click.option("--called", multiple=True, metavar="TOOL", help="A `backend.tool` that has answered in the session.")
@json_option
async def explain(
    tool: str,
    arguments: str,
    path: Path | None,
    caller: str,
    roles: tuple[str, ...],
    called: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show which rule decides a call, and why. Only a plan's reads are made."""
    import dataclasses

    from cutonce.authoring.explain import explain_call
    from cutonce.authoring.explain_text import narrate
    from cutonce.authoring.sandbox import sandboxed
    from cutonce.backends.launcher import Launcher
    from cutonce.calls.caller import Caller
    from cutonce.checkpoints.project import Project
    from cutonce.policy.client import hooks_policy
    from cutonce.policy.model import CLIENT, backend_of

    file = load_policy(path)
    args = parse_arguments(arguments, file)
    if backend_of(tool) == CLIENT and CLIENT not in file.policy.backends:
        file = hooks_policy(file.path)
        args = {"cwd": str(Path.cwd()), "project": str(Project.at(Path.cwd()).root)} | args
    async with sandboxed(file, Launcher()) as executor:
        explanation = await explain_call(file, executor.runtime, tool, args, Caller(caller, roles, called=[*called]))
    if as_json:
        print_json(dataclasses.asdict(explanation))
    else:
        say(*narrate(explanation))


@click.command()
@click.option("--tests", is_flag=True, help="Print the schema of a policy test file instead.")
def schema(tests: bool) -> None:
    """Print the policy's JSON Schema, for an editor."""
    from cutonce.authoring.schema import schema_of
    from cutonce.authoring.test_file import SuiteSpec
    from cutonce.policy.model import Policy

    print_json(schema_of(SuiteSpec if tests else Policy))


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
async def test(files: tuple[Path, ...], as_json: bool) -> None:
    """Run policy tests against mocks. No backend starts."""
    from cutonce.authoring.diff import shown
    from cutonce.authoring.test_file import load_suite
    from cutonce.authoring.test_runner import run_suite
    from cutonce.policy.source import PolicyError

    suites, problems = [], []
    for path in files:
        try:
            suites.append((path, load_suite(path)))
        except PolicyError as error:
            problems += error.problems
    if problems:
        raise PolicyError(problems)
    report = []
    for path, suite in suites:
        for outcome in await run_suite(suite):
            failures = list(map(str, outcome.failures))
            report.append({"file": str(path), "name": outcome.name, "passed": not failures, "failures": failures})
            if not as_json:
                details = failures if outcome.answer is None else [*failures, f"The answer was {shown(outcome.answer)}"]
                say(f"{'FAIL' if failures else 'ok  '}  {path}: {outcome.name}", *(f"      {x}" for x in details))
    _conclude(report, as_json)


def _conclude(report: list[dict[str, Any]], as_json: bool) -> None:
    failed = sum(not each["passed"] for each in report)
    if as_json:
        print_json(report)
    else:
        say(f"{len(report) - failed} passed, {failed} failed.")
    if failed:
        raise SystemExit(1)


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@yes_option
@json_option
async def verify(path: Path, yes: bool, as_json: bool) -> None:
    """Really make a file's calls, undo each, and check that everything came back."""
    from cutonce.authoring.verify import verifying

    report = []
    async with verifying(path) as verifier:
        where = ", ".join(f"`{name}`" for name in verifier.runtime.handles)
        say(
            f"This really writes to {where}: it makes {counted(len(verifier.calls), 'call')}, and undoes each.",
            err=True,
        )
        if not yes:
            with contextlib.redirect_stdout(sys.stderr):
                confirm("What a wrong undo leaves stays written. Go on?")
        for call in verifier.calls:
            report.append(each := await verifier.verify(call, person()))
            if not as_json:
                say(f"{'ok  ' if each['passed'] else 'FAIL'}  {each['place']}: {each['tool']}")
                say(*(f"      {line}" for line in each["failures"] + each["notes"]))
    _conclude(report, as_json)


def _report_down(file: "PolicyFile", handles: dict[str, "BackendHandle"]) -> bool:
    from cutonce.values.masking import Mask

    down = {name: handle.backend.problem for name, handle in handles.items() if handle.backend.problem}
    for name, problem in down.items():
        message = Mask(file.credentials)(f"The backend `{name}` is down: {problem}")
        say(*f"{file.place('backends', name)}: {message}".split("\n"), err=True)
    return bool(down)


def _report_changes(pinned: "Pins", live: "Pins") -> bool:
    changes = list(pinned.changes(live))
    for name, how, lines in changes:
        say(f"{how}: {name}", *(f"  {line}" for line in lines))
    return bool(changes)
