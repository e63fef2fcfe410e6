"""A tool's arguments: the schema that a client is shown, and the check of what it sends."""

import functools
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from bridgelog.connectors.contract import Arguments, Tool
from bridgelog.core.calls import CallFailure, Cause

_PROBLEMS_LISTED = 5
# Bounds are left out: no sensible call meets one, and the refusal of any other explains it.
_SHOWN_KEYWORDS = ("type", "items", "enum", "description")


class _CompactSchema(GenerateJsonSchema):
    """Plain enough for every client, and short, since the model reads it in each session."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@functools.cache
def input_schema(tool: Tool) -> dict[str, Any]:
    schema = tool.arguments.model_json_schema(schema_generator=_CompactSchema)
    properties = {name: _shown(field) for name, field in schema["properties"].items()}
    required = {"required": schema["required"]} if "required" in schema else {}
    return {"type": "object", "properties": properties} | required


def _shown(field: JsonSchemaValue) -> JsonSchemaValue:
    shown = {key: field[key] for key in _SHOWN_KEYWORDS if key in field}
    # That a flag is off or a text is empty goes without saying.
    return shown | ({"default": field["default"]} if field.get("default") else {})


def validate(tool: Tool, raw: object) -> Arguments:
    if not isinstance(raw, Mapping):
        raise CallFailure(Cause.BAD_ARGUMENTS, "The arguments must be a JSON object.")
    # Models send null for an optional argument that they do not use.
    given = {name: value for name, value in raw.items() if value is not None}
    try:
        return tool.arguments.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(
            f"`{'.'.join(map(str, problem['loc']))[:60] or 'arguments'}`: "
            + ("no such argument" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors(include_input=False)[:_PROBLEMS_LISTED]
        )
        takes = ", ".join(tool.arguments.model_fields) or "no arguments"
        raise CallFailure(Cause.BAD_ARGUMENTS, f"{problems}. {tool.name} takes {takes}.") from None
