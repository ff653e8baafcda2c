"""An HTTP service as a backend.

Its *description* is an OpenAPI 3 or Swagger 2 document. Each *operation* in it becomes a tool, and each of the
operation's *fields*, which are its parameters and the members of its body, an argument.

    once:      description -> operations (fields, media_types, schemas) -> tools
    each call: requests (styles, paths) -> the service -> results
"""

from typing import NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.wire import listed, member

HTTP_META = "cutonce/http"
"""The key in a tool's `_meta` that holds its operation's `method` and `path`."""
PATCH_META = "cutonce/patch"
"""For a PATCH, the key that holds its body's `mediaType`, and the `arguments` that make up the body."""
MERGE_PATCH, STRATEGIC_PATCH = "application/merge-patch+json", "application/strategic-merge-patch+json"


class Patch(NamedTuple):
    """The body of a PATCH, in which a blank member and an absent one mean different things."""

    arguments: frozenset[str] = frozenset()
    null_removes: bool = False


def patch_of(definition: Json) -> Patch:
    said = member(member(definition, "_meta"), PATCH_META)
    names = listed(said, "arguments")
    return Patch(frozenset(map(str, names)), said.get("mediaType") in (MERGE_PATCH, STRATEGIC_PATCH))


def method_of(definition: Json) -> str | None:
    """None for a tool that is not an operation."""
    return member(member(definition, "_meta"), HTTP_META).get("method")
