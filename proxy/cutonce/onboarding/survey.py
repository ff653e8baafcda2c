"""Starts a client's servers to list their tools, and chooses a pack and a prefix for each."""

from collections import Counter
from pathlib import Path

from cutonce.authoring.sandbox import inspected
from cutonce.catalog.tools import valid_name
from cutonce.onboarding.defaults import pack_for
from cutonce.onboarding.listing import Listing
from cutonce.onboarding.servers import Server
from cutonce.policy import packs, source
from cutonce.policy.loading import PolicyFile, load_text
from cutonce.policy.source import PolicyError
from cutonce.values.masking import Mask
from cutonce_adapters.base import Json, OAuthWanted, Unauthorized
from cutonce_adapters.wire import encode, member


def load_backends(backends: Json, folder: Path, environ: dict[str, str] | None = None) -> PolicyFile:
    return load_text(encode({"version": 1, "backends": backends}), "policy", folder, environ)


async def survey(listing: Listing, folder: Path, mask: Mask) -> dict[str, str]:
    """Fills in the servers' tools, packs and prefixes. Returns, by backend, why it listed no tools."""
    variables = listing.variables
    # Most servers list their tools before they look at a credential, so a missing one is worth a try.
    environ = {name: variable.value or "" for name, variable in variables.items()}
    problems, startable = {}, {}
    for server in list(listing.servers):
        spec = server.spec
        address = [*spec.get("args", []), *(spec.get(key, "") for key in ("command", "cwd", "url"))]
        if unknown := variables.unknown(" ".join(address)):
            problems[server.name] = f"it needs `{unknown[0]}`, which has no value here"
            continue
        try:
            load_backends({server.name: spec}, folder, environ)
            startable[server.name] = spec
        except PolicyError as error:
            listing.skip(server, f"its settings are wrong. {mask(error.problems[0].message).rstrip('.')}")
        except UnicodeError:
            listing.skip(server, "its settings hold text that is not valid Unicode")
    async with inspected(load_backends(startable, folder, environ)) as handles:
        for server in listing.servers:
            if handle := handles.get(server.name):
                if isinstance(getattr(handle.backend, "failure", None), OAuthWanted | Unauthorized):
                    server.spec.setdefault("oauth", {"flow": "code"})
                    server.notes.append(f"Sign in with `cutonce login {server.name}`.")
                    problems[server.name] = "it needs a sign-in"
                elif handle.backend.problem:
                    problems[server.name] = mask(handle.backend.problem)
                else:
                    server.tools = handle.backend.tools
    offered = {server.name: _choose_pack(server) | _tool_names(server) for server in listing.servers}
    _choose_prefixes(listing.servers, offered)
    return problems


def _tool_names(server: Server) -> set[str]:
    return {tool["name"] for tool in server.tools or () if isinstance(tool, dict) and isinstance(tool.get("name"), str)}


def _choose_pack(server: Server) -> set[str]:
    """Returns the names of the intents that the pack adds."""
    if not (name := pack_for(server.spec.get("command", ""), server.spec.get("args", []))):
        return set()
    pack = source.read(packs.bundled()[name], [])
    missing = {tool.removeprefix("self.") for tool in member(pack, "tools")} - _tool_names(server)
    if server.tools is not None and missing:
        server.notes.append(f"The `{name}` pack is not used, as this server has no `{min(missing)}`.")
        return set()
    if name == "dbhub" and "on the postgres database" not in str(server.tools):
        server.notes.append("The `dbhub` pack is not used, as it is for one PostgreSQL database.")
        return set()
    server.spec["pack"] = name
    if "trustUndo" in member(pack, "vars") and any("sql" in each for each in member(pack, "tools").values()):
        server.lean_vars = {"trustUndo": True}
    return set(member(pack, "intents")) | (missing if server.tools is None else set())


def _choose_prefixes(servers: list[Server], offered: dict[str, set[str]]) -> None:
    """Every server in a name clash gets a prefix: between `staging_drop` and a bare `drop`, an agent would have to
    guess.
    """
    while True:
        exposed = {
            server.name: {valid_name(server.spec.get("prefix", "") + name) for name in offered[server.name]}
            for server in servers
        }
        uses = Counter(name for names in exposed.values() for name in names)
        clashing = [server for server in servers if any(uses[name] > 1 for name in exposed[server.name])]
        if not clashing:
            return
        bare = [server for server in clashing if "prefix" not in server.spec]
        for server in bare:
            server.spec["prefix"] = f"{server.name}_"
        if not bare:  # `a_` before `b_c` is `a_b_` before `c`.
            clashing[-1].spec["prefix"] += "_"
