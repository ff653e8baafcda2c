"""The guarded tools as an OpenAPI document, and the HTTP statuses that it promises."""

from http import HTTPStatus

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
_RESULT = {
    "type": "object",
    "description": "A tool's result. What the proxy says, such as a plan, is JSON in the text of the first block.",
    "properties": {
        "content": {
            "type": "array",
            "items": {"type": "object", "properties": {"type": {"type": "string"}, "text": {"type": "string"}}},
        },
        "structuredContent": {},
        "isError": {"type": "boolean"},
    },
}
_REFUSAL = {
    "type": "object",
    "description": "The request itself is refused, and no tool was called.",
    "properties": {"error": {"type": "string"}},
    "required": ["error"],
}
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def http_status(answer: Answer) -> HTTPStatus:
    if not answer.result.get("isError"):
        return HTTPStatus.OK
    return _ERRORS.get(answer.status, _ERRORS[Status.PASSED])[0]


def describe(definitions: list[Json], url: str, *, needs_credential: bool) -> Json:
    responses = _responses()
    references = {code: {"$ref": f"#/components/responses/{code}"} for code in responses}
    document: Json = {
        "openapi": "3.1.0",
        "info": {"title": "Tools guarded by Cutonce", "version": __version__},
        "servers": [{"url": url}],
        "paths": {f"/v1/tools/{each['name']}": {"post": _operation(each, references)} for each in definitions},
        "components": {"schemas": {"Result": _RESULT, "Refusal": _REFUSAL}, "responses": responses},
    }
    document["paths"]["/v1/plans/{id}"] = _plan_operations({each["name"] for each in definitions}, references)
    if needs_credential:
        document["components"]["securitySchemes"] = _SCHEMES
        document["security"] = [{name: []} for name in _SCHEMES]
    return document


def _operation(definition: Json, responses: Json) -> Json:
    return {
        "operationId": definition["name"],
        "description": definition.get("description") or "",
        "requestBody": {"required": True, "content": _json(portable(definition["inputSchema"]))},
        "responses": responses,
    }


def _plan_operations(taken: set[str], answers: Json) -> Json:
    def unique(name: str) -> str:
        """An operation's id must differ from every tool's name."""
        return unique(f"{name}_") if name in taken else name

    fields = {
        "id": {"type": "string"},
        "state": {"type": "string", "enum": [state.value for state in State]},
        "plan": {"type": "array", "items": {}},
        "changes": {"type": "array", "items": {"type": "object"}},
        "changeCounts": {"type": "object"},
        "impact": {},
        "reason": {"type": "string"},
        "answer": _schema("Result"),
    }
    plan = {"type": "object", "properties": fields, "required": ["id", "state"]}
    parameters = [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
    get = {
        "operationId": unique("cutonce_get_plan"),
        "description": "Gives one of your own plans whole, with its state, and its answer once it has run.",
        "parameters": parameters,
        "responses": {
            "200": {"description": "The plan.", "content": _json(plan)},
            "404": {"description": "You have no plan with this id.", "content": _json(_schema("Refusal"))},
            "default": answers["default"],
        },
    }
    post = {
        "operationId": unique("cutonce_wait_for_plan"),
        "description": "Waits a while for a person's decision on one of your own plans, and applies it if they "
        "approve. Repeat this while the status is `needs_approval`.",
        "parameters": parameters,
        "requestBody": {
            "description": "The arguments of the call that made the plan.",
            "content": _json({"type": "object", "additionalProperties": True}),
        },
        "responses": {code: each for code, each in answers.items() if code != "404"},
    }
    return {"get": get, "post": post}


def _responses() -> Json:
    result, refusal = _schema("Result"), _schema("Refusal")
    meanings = {"200": ["The tool's result, or a plan that has not been applied."]}
    for status, (code, meaning) in _ERRORS.items():
        meanings.setdefault(str(code.value), []).append(f"`{status}`: {meaning}")
    headers = {
        STATUS_HEADER: {"schema": {"type": "string", "enum": [status.value for status in Status]}},
        PLAN_HEADER: {"description": "The id of the call's plan, if it has one.", "schema": {"type": "string"}},
    }
    responses = {
        code: {
            "description": " ".join(texts),
            "headers": headers,
            "content": _json({"anyOf": [result, refusal]} if code in ("400", "403") else result),
        }
        for code, texts in meanings.items()
    }
    unknown = {"description": "There is no such tool.", "headers": headers, "content": _json(result)}
    return {
        **responses,
        "404": unknown,
        "default": {"description": "The request is refused.", "content": _json(refusal)},
    }


def _schema(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
