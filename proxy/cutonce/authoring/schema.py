"""JSON Schemas of the files that people write, for their editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from cutonce.policy.fields import Model, duration
from cutonce.policy.model import Policy
from cutonce_adapters.base import Json

_NULL = {"type": "null"}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        """A default is held as it is after parsing, such as 900.0 for `15m`. Give it as it is written."""
        generated = super().default_schema(schema)
        if isinstance(seconds := generated.get("default"), float) and "15m" in generated.get("examples", ()):
            unit = next((unit for unit in "dhm" if seconds and seconds % duration(f"1{unit}") == 0), "s")
            generated["default"] = f"{seconds / duration(f'1{unit}'):g}{unit}"
        elif not isinstance(generated.get("default"), str | int | list):
            generated.pop("default", None)
        return generated


def schema_of(model: type[Model]) -> Json:
    schema = model.model_json_schema(by_alias=True, schema_generator=_ForEditors)
    if model is Policy:
        _allow_nulls(schema)
        _allow_packs(schema)
        schema["$defs"]["ApplyStep"]["properties"]["undo"]["anyOf"].append({"const": "covered"})
    return {"$schema": _ForEditors.schema_dialect, **schema}


def _allow_packs(schema: Json) -> None:
    """A pack has no `backends`, and has two of a backend's keys at its top."""
    own = {key: schema["$defs"]["BackendSpec"]["properties"][key] for key in ("errorWhen", "scopedBy", "vars")}
    schema["properties"] |= own
    schema["dependentSchemas"] = {"backends": {"properties": dict.fromkeys(own, False)}}


def _allow_nulls(schema: Json) -> None:
    """A section may be empty, and a null removes what a pack has under `resources`, `tools` and `intents`."""
    sections = schema["properties"]
    for name in ("resources", "tools", "intents"):
        sections[name]["additionalProperties"] = _nullable(sections[name]["additionalProperties"])
    del schema["$defs"]["Resource"]["required"]  # An override gives only the keys that it changes.
    for properties in (sections, *(schema["$defs"][name]["properties"] for name in ("Resource", "ToolSpec", "Intent"))):
        properties.update({key: _nullable(each) for key, each in properties.items() if key != "version"})


def _nullable(schema: Json) -> Json:
    if isinstance(schema.get("type"), str) and "enum" not in schema:
        return {**schema, "type": [schema["type"], "null"]}
    if "anyOf" in schema:
        return schema if _NULL in schema["anyOf"] else {**schema, "anyOf": [*schema["anyOf"], _NULL]}
    return {"anyOf": [schema, _NULL]}
