"""Print the routes that the pages call as a JSON Schema, from which `npm run types` makes types."""

import json
import sys
from typing import Any

from fastapi import FastAPI

from biatrial.server import logins
from biatrial.server.viewer import editor, study, team

type Schema = dict[str, Any]


def _object(properties: Schema, required: list[str]) -> Schema:
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": required}


def _json_in(message: Schema) -> Schema | None:
    return message.get("content", {}).get("application/json", {}).get("schema")


def _route(operation: Schema) -> Schema:
    given = operation.get("parameters", [])
    names = [each["name"] for each in given if each["required"]]
    parts = {
        "query": _object({each["name"]: each["schema"] for each in given}, names),
        "reply": _json_in(operation["responses"]["200"]) or {"type": "null"},
    }
    if body := _json_in(operation.get("requestBody", {})):
        parts["body"] = body
    return _object(parts, list(parts))


def _untitled(schema: Any) -> Any:
    """Each title would become a type of its own."""
    if isinstance(schema, dict):
        kept = {k: v for k, v in schema.items() if not (k == "title" and isinstance(v, str))}
        return {key: _untitled(value) for key, value in kept.items()}
    return list(map(_untitled, schema)) if isinstance(schema, list) else schema


def main() -> None:
    """Each property is a route, as "METHOD /path"."""
    app = FastAPI()
    for module in (editor, logins, study, team):
        app.include_router(module.router)
    described = _untitled(app.openapi())
    routes = {
        f"{method.upper()} {path}": _route(operation)
        for path, operations in described["paths"].items()
        for method, operation in operations.items()
    }
    models = {"$defs": described["components"]["schemas"]}
    text = json.dumps({"title": "Routes"} | _object(routes, list(routes)) | models)
    sys.stdout.write(text.replace("#/components/schemas/", "#/$defs/"))


if __name__ == "__main__":
    main()
