"""A client's file, read into servers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cutonce.errors import UserError
from cutonce.onboarding import clients, files, permissions
from cutonce.onboarding.files import names, read_if_there
from cutonce.onboarding.servers import Server, Translator, Unusable, in_usual_shape
from cutonce.onboarding.variables import Variables, free_name, unaccented
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

MAX_SERVERS = 200
_CUTONCE = re.compile(r"(^|[ /\\])cutonce(\.exe)?( -c .+| --config .+)? (wrap|serve)( |$)")


@dataclass
class Listing:
    path: Path
    client: clients.Client
    servers: list[Server] = field(default_factory=list)
    variables: Variables = field(default_factory=Variables)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Entries that stay with the client, each with the reason."""

    def skip(self, server: Server, reason: str) -> None:
        self.servers.remove(server)
        self.skipped.append((server.label, reason))

    def nothing_to_guard(self) -> UserError:
        reasons = [f"\n  `{label}` is left out: {reason}." for label, reason in self.skipped]
        advice = " Name a client's file that has `mcpServers`, `servers`, `mcp_servers`, `context_servers` or `mcp`."
        return UserError(f"{self.path}: There is no server to guard.{''.join(reasons) or advice}")


def read(path: Path) -> Listing:
    document = files.read(path)
    if not isinstance(document, dict):
        raise Listing(path, clients.OTHER).nothing_to_guard()
    path = path.absolute()
    listing = Listing(path, clients.recognise(path, document))
    entries = list(_entries(listing, document))
    if len(entries) > MAX_SERVERS:
        raise UserError(f"{path}: The file lists more than {MAX_SERVERS} servers. Split it.")
    for label, entry, project, switched_off in entries:
        try:
            if not isinstance(entry, dict):
                raise Unusable("it is not an object")
            if switched_off or entry.get("disabled") is True or entry.get("enabled") is False:
                raise Unusable("it is disabled")
            if _is_cutonce(label, entry := in_usual_shape(entry)):
                raise Unusable("it is Cutonce already")
            name = free_name(_backend_name(label), [server.name for server in listing.servers])
            server = Translator(listing.client, listing.variables, project).server(name, label, entry)
            permissions.carry_over(server, listing.client, document, project or Path.cwd())
            listing.servers.append(server)
        except Unusable as reason:
            listing.skipped.append((label, str(reason)))
    return listing


def find() -> Listing:
    """The one file in the usual places that has servers. Which of several to start is for the user to say."""
    found, faults = [], []
    for path in filter(Path.is_file, clients.usual_places()):
        try:
            found.append(read(path))
        except UserError as error:
            faults.append(f"\n{error}")
    found = [listing for listing in found if listing.servers]
    if len(found) == 1:
        return found[0]
    if found:
        choices = [
            f"\n  {each.path} ({each.client.name}: {', '.join(s.label for s in each.servers)})" for each in found
        ]
        raise UserError(f"Several files list servers. Name one, as in `cutonce init FILE`:{''.join(choices)}")
    places = "".join(f"\n  {path}" for path in clients.usual_places())
    advice = "No client lists a server to guard. Name its file, as in `cutonce init FILE`."
    raise UserError(f"{advice} Looked in:{places}{''.join(faults)}")


def _entries(listing: Listing, document: Json) -> Iterator[tuple[str, Any, Path | None, bool]]:
    """Each entry's name, its content, its project, and whether something outside it switches it off."""
    shared = document
    for key in listing.client.section:
        shared = member(shared, key)
    project = clients.project_of(listing.path)
    projects = _projects(listing, document) if listing.client is clients.CLAUDE_CODE else {}
    off = _switched_off(listing, document, shared, project)
    if len(projects) == 1:
        [settings] = projects.values()
        off += names(settings, "disabledMcpServers")
        shared = {label: entry for label, entry in shared.items() if label not in member(settings, "mcpServers")}
    for label, entry in shared.items():
        yield label, entry, project, label in off
    for folder, settings in projects.items():
        for label, entry in member(settings, "mcpServers").items():
            yield label, entry, folder if folder.is_dir() else None, label in names(settings, "disabledMcpServers")


def _projects(listing: Listing, document: Json) -> dict[Path, Json]:
    """Claude Code's settings for the project that we are in, or for all of them if we are in none."""
    known = member(document, "projects")
    projects = {Path(folder): member(known, folder) for folder in known}
    # The home folder is often listed, and is no project of the folders below it.
    enclosing = [Path.cwd(), *(folder for folder in Path.cwd().parents if folder != Path.home())]
    here = next((folder for folder in enclosing if folder in projects), None)
    if here is None:
        return {folder: settings for folder, settings in projects.items() if member(settings, "mcpServers")}
    for folder in sorted(projects.keys() - {here}):
        reason = f"it belongs to the project {folder}, so run `cutonce init` there"
        listing.skipped += [(label, reason) for label in member(projects[folder], "mcpServers")]
    return {here: projects[here]}


def _switched_off(listing: Listing, document: Json, entries: Json, project: Path | None) -> list[str]:
    if listing.client is clients.GEMINI:
        settings = member(document, "mcp")
        allowed, toggles = names(settings, "allowed"), read_if_there(Path.home() / ".gemini/mcp-server-enablement.json")
        return names(settings, "excluded") + [
            label
            for label in entries
            if (allowed and label not in allowed) or member(toggles, label.lower()).get("enabled") is False
        ]
    if listing.client is clients.CLAUDE_CODE and project:
        places = [
            member(member(read_if_there(clients.claude_state()), "projects"), str(project)),
            *map(read_if_there, clients.claude_settings(project)),
        ]
        keys = ("disabledMcpjsonServers", "disabledMcpServers")
        return [label for settings in places for key in keys for label in names(settings, key)]
    return []


def _is_cutonce(label: str, entry: Json) -> bool:
    if not entry.get("command"):
        return label.lower() == "cutonce"
    return bool(_CUTONCE.search(" ".join(map(str, [entry["command"], *names(entry, "args")]))[:2000]))


def _backend_name(label: str) -> str:
    """Short enough to serve as a prefix too."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", unaccented(label)).strip("_-")[-32:] or "server"
