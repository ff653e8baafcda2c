"""Commands for a first policy."""

import sys
from pathlib import Path

import click

from cutonce.cli.common import DEFAULT_POLICY, json_option, load_policy, policy_option, print_json, say
from cutonce.errors import UserError
from cutonce.values.text import visible


@click.command()
@click.argument("client_config", type=click.Path(path_type=Path), required=False)
@click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(path_type=Path, dir_okay=False),
    default=DEFAULT_POLICY,
    envvar="CUTONCE_POLICY",
    metavar="FILE",
    help="Where to write the policy. Default: $CUTONCE_POLICY, then ./cutonce.yaml.",
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@click.option("--lean", is_flag=True, help="Preview no write that can be undone.")
@click.option("--openapi", metavar="SOURCE", help="Draft it from this OpenAPI description, a URL or a file.")
@click.option(
    "--only", multiple=True, metavar="GLOB", help="With --openapi, the operations to offer, by name or by path."
)
async def init(
    client_config: Path | None, path: Path, force: bool, lean: bool, openapi: str | None, only: tuple[str, ...]
) -> None:
    """Write a commented policy from a client's server list, or from an OpenAPI description.

    CLIENT_CONFIG is a file of Claude Desktop, Claude Code, Cursor, VS Code, Gemini CLI, Codex, Copilot CLI, Zed or
    OpenCode. Without it, their usual places are searched.
    The servers are started to list their tools, and the client's file is not changed.
    """
    if openapi is not None:
        if client_config:
            raise UserError("Give a client's file or --openapi, and not both. Put a glob for --only in quotes.")
        await _from_description(openapi, only, path, force, lean)
        return
    if only:
        raise UserError("--only chooses among a description's operations, so it needs --openapi.")

    from cutonce.onboarding import listing as lists
    from cutonce.onboarding.draft import draft
    from cutonce.onboarding.entry import entry, needed
    from cutonce.onboarding.secrets import SecretExtractor
    from cutonce.onboarding.survey import survey

    listing = lists.read(client_config) if client_config else lists.find()
    if not listing.servers:
        raise listing.nothing_to_guard()
    replacing = _may_replace(path, listing.path, force)
    extractor = SecretExtractor(listing.variables)
    for server in listing.servers:
        extractor.extract(server)

    _report(f"Starting the servers in {listing.path} to list their tools.")
    policy = path.resolve()
    problems = await survey(listing, policy.parent, extractor.mask())
    if not listing.servers:
        raise listing.nothing_to_guard()
    _write(path, draft(listing, policy.parent, lean=lean), replacing)

    for server in listing.servers:
        pack = f", with the {server.spec['pack']} pack" if "pack" in server.spec else ""
        found = f"{len(server.tools)} tools" if server.tools is not None else f"down ({problems[server.name]})"
        _report(f"  {server.label}: {found}{pack}. {' '.join(server.notes)}".rstrip())
    for label, reason in listing.skipped:
        _report(f"  {label}: left out, as {reason}.")
    _report(f"Wrote {path}. Read its guesses, then run `cutonce check`.")
    for server in (each for each in listing.servers if "pack" not in each.spec):
        _report(f"{server.label} has no pack. `cutonce learn {server.name}` drafts previews and undos for its writes.")
    if variables := needed(listing):
        _report(f"It needs these environment variables, in your shell too: {', '.join(variables)}.")
    _report("")
    _report(f"In {listing.path}, put this in place of {', '.join(server.label for server in listing.servers)}.")
    if any(variable.origin for variable in variables.values()):
        _report("First fill in each <copy from ...>: secrets are neither written nor shown.")
    click.echo(entry(listing, policy))


async def _from_description(source: str, only: tuple[str, ...], path: Path, force: bool, lean: bool) -> None:
    from cutonce.onboarding.openapi.draft import Draft
    from cutonce.onboarding.openapi.service import read_service

    service = await read_service(source, path.resolve().parent)
    replacing = _may_replace(path, service.file, force)
    draft = Draft(service, only)
    _write(path, draft.text(lean=lean), replacing)
    for line in draft.summary():
        _report(line)
    _report(f"Wrote {path}. Read it, then run `cutonce check`.")
    if service.variables:
        _report(f"It needs these environment variables: {', '.join(service.variables)}.")


@click.command()
@click.argument("backend")
@policy_option
async def learn(backend: str, path: Path | None) -> None:
    """Print a pack of resources for a backend, drafted from its tools and from sample reads."""
    from cutonce.onboarding.learning import learned

    pack, remarks = await learned(load_policy(path), backend)
    say(*pack)
    say(*remarks, err=True)


def _report(line: str) -> None:
    """On stderr, so that stdout holds the entry alone."""
    say(line, err=True)


def _may_replace(path: Path, source: Path | None, force: bool) -> bool:
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}. Create it, or name another file with -c.")
    if not path.exists():
        return False
    if source and path.samefile(source):
        raise UserError(f"{path} is the file to read from. -c names the policy to write.")
    if force or (sys.stdin.isatty() and click.confirm(visible(f"{path} exists. Replace it?"), err=True)):
        return True
    raise UserError(f"{path} already exists. Name another file with -c, or replace it with --force.")


def _write(path: Path, text: str, replacing: bool) -> None:
    try:
        with path.open("w" if replacing else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"{path}: Cannot write the policy: {error.strerror}.") from None


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--shell", is_flag=True, help="FILE is a JSON list of shell commands. Rate them as if run in this folder."
)
@click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="With --shell, a policy whose `shell.programs` to use.",
)
@json_option
def classify(file: Path, shell: bool, path: Path | None, as_json: bool) -> None:
    """Guess the risk of each tool in a saved tools/list result, or of shell commands."""
    if path and not shell:
        raise UserError("-c is only for --shell. To see what a policy makes of a tool, use `cutonce explain`.")
    key, rows = ("command", _rated(file, path)) if shell else ("name", _guessed(file))
    if as_json:
        print_json(rows)
        return
    width = min(max((len(visible(row[key])) for row in rows), default=0), 64)
    for row in rows:
        click.echo(f"{visible(row[key]):{width}}  {row['risk']:11}  {visible(row['reason'])}")


def _guessed(file: Path) -> list[dict[str, str]]:
    from cutonce.catalog.guess.calls import by_call
    from cutonce.catalog.guess.guess import guess
    from cutonce.onboarding.files import saved_tools

    rows = []
    for tool in saved_tools(file):
        (risk, reason), each = guess(tool), by_call(tool)
        rows.append({"name": tool["name"], "risk": risk, "reason": f"at worst: {each.reason}" if each else reason})
    return rows


def _rated(file: Path, policy: Path | None) -> list[dict[str, str]]:
    from cutonce.checkpoints.project import Project
    from cutonce.onboarding.files import read
    from cutonce.shell.rating import rate

    commands = read(file)
    if not isinstance(commands, list):
        raise UserError(f'{file}: This is not a list of commands, which looks like ["ls", "git push"].')
    for number, command in enumerate(commands, 1):
        if not isinstance(command, str):
            raise UserError(f"{file}: Command number {number} is not text. Put it in quotes.")
    programs = load_policy(policy, detached=True).policy.shell.known if policy else None
    project = Project.at(cwd := Path.cwd())
    ratings = ((command, rate(command, cwd, project, programs)) for command in commands)
    return [{"command": command, "risk": rating.risk, "reason": rating.reason} for command, rating in ratings]
