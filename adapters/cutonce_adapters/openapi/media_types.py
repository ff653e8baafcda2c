"""The media types in which a body can be sent, and the choice among those that an operation accepts."""

import re
from collections.abc import Collection, Iterable

from cutonce_adapters.base import Json
from cutonce_adapters.openapi import MERGE_PATCH, STRATEGIC_PATCH
from cutonce_adapters.openapi.description import Unsupported

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
JSON_PATCH = "application/json-patch+json"
_APPLY_PATCH = "application/apply-patch+yaml"
_JSON = r"application/([\w.-]+\+)?json|text/json"
_SENDABLE = ["application/json", re.escape(MERGE_PATCH), _JSON, FORM, MULTIPART, "text/.+", re.escape(_APPLY_PATCH)]
"""The best first."""

MEANINGS = {
    MERGE_PATCH: "Null removes a member, and a list replaces the whole list.",
    STRATEGIC_PATCH: "Null removes a member. A list with a merge key is merged by it, and any other is replaced.",
    JSON_PATCH: "It is a list of operations.",
    _APPLY_PATCH: "Give every field that this manager owns, as those left out are removed.",
}
JSON_PATCH_SCHEMA: Json = {
    "type": "array",
    "items": {
        "properties": {
            "op": {"enum": ["add", "remove", "replace", "move", "copy", "test"]},
            "path": {"type": "string"},
            "from": {"type": "string"},
            "value": {},
        },
        "required": ["op", "path"],
    },
}


def choose(offered: Collection[str], wanted: Iterable[str]) -> str:
    """The first of those that the policy wants, or else the best."""
    sendable = [each for kind in _SENDABLE for each in offered if re.fullmatch(kind, each)]
    if not sendable:
        raise Unsupported(f"Its body is `{', '.join(offered)[:200]}`. Only JSON, forms and text can be sent.")
    return next((each for each in wanted if each in sendable), sendable[0])


def is_json(media_type: str) -> bool:
    """Kubernetes takes its one kind of YAML as JSON too."""
    return bool(re.fullmatch(_JSON, media_type)) or media_type == _APPLY_PATCH


def essence(media_type: str) -> str:
    bare = media_type[:200].partition(";")[0].strip().lower()
    known = {"*/*": "application/json", "application/*+json": "application/json", "text/*": "text/plain"}
    return known.get(bare) or re.sub(r"[^a-z0-9/+._*-]", "?", bare)
