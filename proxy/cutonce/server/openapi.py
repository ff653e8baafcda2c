"""The guarded tools as an OpenAPI document, and the HTTP statuses that it promises."""

from http import HTTPStatus
from pathlib import Path

import yaml

from cutonce.calls.answers import Answer, Status
from cutonce.ledger.records import State
from cutonce.version import __version__
from cutonce_adapters.base import Json
from cutonce_adapters.functions.portable import portable

STATUS_HEADER = "Cutonce-Status"
PLAN_HEADER = "Cutonce-Plan"
SESSION_HEADER = "Cutonce-Session"

_ERRORS = {
    Status.INVALID: (HTTPStatus.BAD_REQUEST, "Bad arguments or a bad token."),
    Status.DENIED: (HTTPStatus.FORBIDDEN, "The policy refuses the call."),
    Status.REJECTED: (HTTPStatus.FORBIDDEN, "A person refused the plan."),
    Status.PASSED: (HTTPStatus.UNPROCESSABLE_ENTITY, "A read answered with an error."),
    Status.FAILED: (HTTPStatus.FAILED_DEPENDENCY, "Nothing was written."),
    Status.ROLLED_BACK: (HTTPStatus.FAILED_DEPENDENCY, "A write failed, and the earlier ones were undone."),
    # A 4xx would say that nothing happened, and gateways repeat a request after a 502 or a 503.
    Status.NEEDS_ATTENTION: (HTTPStatus.INTERNAL_SERVER_ERROR, "Something may have been written. Do not retry."),
}


def http_status(answer: Answer) -> HTTPStatus:
    if not answer.result.get("isError"):
        return HTTPStatus.OK
    return _ERRORS.get(answer.status, _ERRORS[Status.PASSED])[0]


def describe(definitions: list[Json], url: str, *, needs_credential: bool) -> Json:
    document: Json = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)
    components, plans = document["components"], document["paths"]["/v1/plans/{id}"]
    document["info"]["version"] = __version__
    components["schemas"]["Plan"]["properties"]["state"]["enum"] = [state.value for state in State]
    components["responses"] = _responses() | components["responses"]
    references = {code: {"$ref": f"#/components/responses/{code}"} for code in components["responses"]}
    plans["post"]["responses"] = {code: each for code, each in references.items() if code != "404"}
    for operation in plans.values():
        while any(each["name"] == operation["operationId"] for each in definitions):
            operation["operationId"] += "_"
    tools = {f"/v1/tools/{each['name']}": {"post": _operation(each, references)} for each in definitions}
    if needs_credential:
        document["security"] = [{name: []} for name in components["securitySchemes"]]
    else:
        del components["securitySchemes"]
    return document | {"servers": [{"url": url}], "paths": tools | document["paths"]}


def _operation(definition: Json, responses: Json) -> Json:
    return {
        "operationId": definition["name"],
        "description": definition.get("description") or "",
        "requestBody": {"required": True, "content": _json(portable(definition["inputSchema"]))},
        "responses": responses,
    }


def _responses() -> Json:
    result, refusal = ({"$ref": f"#/components/schemas/{name}"} for name in ("Result", "Refusal"))
    meanings = {"200": ["The tool's result, or a plan that has not been applied."], "404": ["There is no such tool."]}
    for status, (code, meaning) in _ERRORS.items():
        meanings.setdefault(str(code.value), []).append(f"`{status}`: {meaning}")
    headers = {
        STATUS_HEADER: {"schema": {"type": "string", "enum": [status.value for status in Status]}},
        PLAN_HEADER: {"description": "The id of the call's plan, if it has one.", "schema": {"type": "string"}},
    }
    return {
        code: {
            "description": " ".join(texts),
            "headers": headers,
            "content": _json({"anyOf": [result, refusal]} if code in ("400", "403") else result),
        }
        for code, texts in meanings.items()
    }


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
