"""A PostgreSQL URL, read as `psql` reads it. asyncpg would send an option that it does not know to the server."""

import re
import ssl
from typing import NamedTuple

import sqlalchemy as sa

from cutonce.errors import UserError

_OPTIONAL = {"channel_binding": ("disable", "prefer"), "gssencmode": ("disable", "prefer")}
"""Features that asyncpg lacks, each with the values that let a client go without."""
_UNSUPPORTED = re.compile(
    r"hostaddr|keepalives(_\w+)?|tcp_user_timeout|load_balance_hosts|replication|require(_auth|peer|ssl)|gssdelegation"
    r"|ssl(compression|certmode|crldir|keylogfile|sni)|(min|max)_protocol_version|oauth_\w+|scram_\w+_key"
)
"""The rest of libpq's own options. Any other name is a setting of the server, such as `search_path`."""
_HOST = re.compile(r"/.*|(\[[^\]]+\]|[^:\[\]]+)(:[0-9]{1,5})?")


class Target(NamedTuple):
    dsns: list[str]
    """One for each host, in the order to try them."""
    timeout: float | None
    """For each of them."""


def target(url: sa.URL, patience: float) -> Target:
    options = {name: each if isinstance(each, str) else ",".join(each) for name, each in url.query.items()}
    for name, harmless in _OPTIONAL.items():
        if options.pop(name, harmless[0]) not in harmless:
            raise _bad(name, "can only be `prefer` or `disable`. To verify the server, use `sslmode=verify-full`")
    for name in filter(_UNSUPPORTED.fullmatch, options):
        raise _bad(name, "is not supported. Remove it")
    if name := options.pop("fallback_application_name", ""):
        options.setdefault("application_name", name)
    if options.get("sslrootcert") == "system":
        if not (bundle := ssl.get_default_verify_paths().cafile):
            raise _bad("sslrootcert", "is `system`, and the system has no file of certificates. Name one")
        options = {"sslmode": "verify-full", **options, "sslrootcert": bundle}
    timeout: float | None = patience
    if written := options.pop("connect_timeout", ""):
        if not re.fullmatch(r"-?[0-9]{1,9}", written):
            raise _bad("connect_timeout", "must be a whole number of seconds")
        timeout = int(written) if int(written) > 0 else None
    base = url.set(drivername="postgresql")
    dsns = [base.set(query=options | place) for place in _places(options)]
    return Target([each.render_as_string(hide_password=False) for each in dsns], timeout)


def _places(options: dict[str, str]) -> list[dict[str, str]]:
    """asyncpg has one timeout for all hosts, so a silent first host would use up the time of the second."""
    hosts, ports = (options[name].split(",") if name in options else [] for name in ("host", "port"))
    if not all(each.isascii() and each.isdecimal() and int(each) < 1 << 16 for each in ports):
        raise _bad("port", "must be a port's number, or one for each host")
    if not all(_HOST.fullmatch(each) for each in hosts):
        raise _bad("host", "must be a list like `one:5432,two:5432`")
    if len(hosts) < 2:
        return [{}]
    if len(ports) < 2:
        return [{"host": host} for host in hosts]
    if len(ports) != len(hosts):
        raise _bad("port", "must be a port's number, or one for each host")
    return [{"host": host, "port": port} for host, port in zip(hosts, ports, strict=True)]


def _bad(option: str, problem: str) -> UserError:
    return UserError(f"In the ledger's URL, `{option}` {problem}.")
