"""An HTTP service as a backend.

Its *description* is an OpenAPI 3 or Swagger 2 document. Each *operation* in it becomes a tool, and each of the
operation's *fields*, which are its parameters and the members of its body, an argument.

    once:      parsing -> description -> operations (swagger, fields, schemas, bundling) -> tools
    each call: requests (styles, paths) -> the service -> results
"""

from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

HTTP_META = "cutonce/http"
"""The key in a tool's `_meta` that holds its operation's `method` and `path`."""


def method_of(definition: Json) -> str | None:
    """None for a tool that is not an operation."""
    return member(member(definition, "_meta"), HTTP_META).get("method")
