"""Swagger 2.0's parameters, restated as OpenAPI 3 has them."""

from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def upgrade(parameters: list[Json], consumes: list[str]) -> tuple[list[Json], Json | None]:
    """The parameters that remain, and the request body that the others make up."""
    rest = [{**each, "schema": _schema(each), **_style(each)} for each in parameters if not _in_body(each)]
    if body := next((each for each in parameters if each["in"] == "body"), None):
        return rest, {**body, "content": dict.fromkeys(consumes or ["application/json"], body)}
    if not (fields := [each for each in parameters if _in_body(each)]):
        return rest, None
    required = [each["name"] for each in fields if each.get("required") is True]
    media = {
        "schema": {"properties": {each["name"]: _schema(each) for each in fields}, "required": required},
        "encoding": {each["name"]: _style(each) for each in fields},
    }
    is_multipart = MULTIPART in consumes and FORM not in consumes
    return rest, {"required": bool(required), "content": {MULTIPART if is_multipart else FORM: media}}


def _in_body(parameter: Json) -> bool:
    return parameter["in"] in ("body", "formData")


def _schema(parameter: Json) -> Json:
    """A parameter is its own schema, though some authors give it one as in the later versions."""
    return member(parameter, "schema") or parameter


def _style(parameter: Json) -> Json:
    written = str(parameter.get("collectionFormat"))
    return {"style": _STYLES.get(written), "explode": written == "multi"}
