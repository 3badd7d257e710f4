"""The description of /v1, from the routes' own signatures, the table of filters and the result types."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from indexer import FilterRow, __version__
from indexer.web.api import Operation
from indexer.web.exchange import BODY_BYTES
from indexer.web.signatures import Parameter, Schema, parameters_of, schema_of

_REPEATED = {"all": " Of several, all must hold.", "any": " Of several, any will do.", "never": ""}
_ABOUT = {
    "text": "What the photo shows. A term can end in a weight, as in cat::2.",
    "add": "More terms.",
    "not": "Terms to steer away from.",
    "like": "The bytes of a picture to search by, in base64.",
    "like_id": "The id of a hit to search by.",
    "vector": "A vector of this index's model to search by.",
    "at": "A moment in the video, in seconds.",
    "top": "How many to give.",
    "offset": "How many hits to skip.",
    "matches": "Only the hits that seem to show what the text says.",
    "min_score": "Only the hits with at least this cosine.",
    "sort": "The order of the hits.",
    "stack": "One hit for a burst, or for a RAW and its JPEG.",
    "exact": "Score every vector, which is slow in a very large index.",
    "in": "Only below this folder, by its whole path on the server. Of several, any will do.",
    "until": "Taken in or before 2024, 2024-06 or 2024-06-30.",
    "near": "Taken near LAT,LON[,KM], such as 43.46,11.88,5. Default: 1 km.",
    "texts": "Texts, each of which gets a vector.",
    "id": "A hit's id.",
    "reason": "Only the files with this reason.",
    "offline": "Also the files on a drive that is offline.",
    "images": "The bytes of pictures, in base64.",
    "size": "The longest side, in pixels.",
    "digest": "The hit's digest, or its first 16 digits. It finds the photo after its file has moved.",
}


@dataclass(frozen=True)
class Error:
    error: str
    message: str


def description(operations: Sequence[Operation], filters: Sequence[FilterRow]) -> Schema:
    schemas: dict[str, Schema] = {}
    paths: dict[str, Schema] = {}
    failure = {"description": "The cause, and the remedy.", "content": _json(schema_of(Error, schemas))}
    for operation in operations:
        name, parameters = operation.path.split("/")[2], parameters_of(operation.run, filters)
        content = _json(schema_of(operation.result, schemas))
        if operation.result is bytes:
            content = {"image/jpeg": {"schema": {"type": "string", "format": "binary"}}}
        responses = {"200": {"description": "The answer.", "content": content}, "default": failure}
        for place, verb in enumerate(operation.verbs.lower().split()):
            entry: Schema = {"operationId": name + "_by_address" * place, "summary": operation.about}
            if verb == "post":
                schemas[title := f"{name.title()}Request"] = _body(parameters)
                body = _json({"$ref": f"#/components/schemas/{title}"})
                entry["requestBody"] = {"required": True, "content": body}
            else:
                entry["parameters"] = [_in_address(*each, operation.path) for each in parameters.items()]
            paths.setdefault(operation.path, {})[verb] = entry | {"responses": responses}
    own = {"200": {"description": "This description.", "content": _json({"type": "object"})}}
    limits = f"A body can have {BODY_BYTES:,} bytes. A name that a route does not know is refused with 400."
    return {
        "openapi": "3.1.0",
        "info": {"title": "indexer", "version": __version__, "description": limits},
        "security": [{"token": []}],
        "paths": paths | {"/v1/openapi.json": {"get": {"operationId": "openapi", "responses": own}}},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _explained(name: str, parameter: Parameter, schema: Schema) -> Schema:
    row, has_default = parameter.row, parameter.default not in (None, inspect.Parameter.empty)
    about = _ABOUT.get(name) or (row and row.help + _REPEATED[row.repeated])
    return (
        schema
        | ({"description": about} if about else {})
        | ({"default": parameter.default} if has_default else {})
    )


def _body(parameters: Mapping[str, Parameter]) -> Schema:
    properties = {name: _explained(name, each, each.schema) for name, each in parameters.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _in_address(name: str, parameter: Parameter, path: str) -> Schema:
    place = {"in": "path", "required": True} if f"{{{name}}}" in path else {"in": "query"}
    return {"name": name, **place, "schema": _explained(name, parameter, parameter.in_query)}
