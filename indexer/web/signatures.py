"""A function's keywords as JSON Schema, and a request's values as those keywords."""

import base64
import collections.abc
import contextlib
import dataclasses
import inspect
import json
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, NewType, get_args, get_origin, get_type_hints
from urllib.parse import parse_qsl

import numpy

from indexer import FilterRow, Index, UsageError

Schema = dict[str, Any]
Upload = NewType("Upload", bytes)

# What the annotations of `Index` stand for here.
_OVER_HTTP = {"Picture": Upload, "ArrayLike": list[float], "NDArray": Sequence, "np": numpy}
_SCALARS: dict[object, Schema] = {
    **{kind: {"type": "string"} for kind in (str, bytes, Path, os.PathLike, date, datetime)},
    Upload: {"type": "string", "contentEncoding": "base64"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    type(None): {"type": "null"},
}
_JSON_TYPES: dict[str, list[type]] = {
    "string": [str],
    "boolean": [bool],
    "integer": [int],
    "number": [int, float],
    "array": [list],
}
_WORDS = {"string": "a text", "boolean": "true or false", "integer": "a whole number", "number": "a number"}
_PARSERS: dict[str, Callable[[str], object]] = {
    "integer": int,
    "number": float,
    "boolean": lambda text: {"true": True, "1": True, "false": False, "0": False}[text.lower()],
}
_MOST_VALUES = 1_000_000  # In a body. Each takes far more memory than its bytes.


def schema_of(hint: Any, results: dict[str, Schema]) -> Schema:
    """Adds each dataclass that it meets to `results`. What it does not know may be any value."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return _one_of([schema_of(each, results) for each in arguments])
    if origin is Literal:
        return _SCALARS[type(arguments[0])] | {"enum": list(arguments)}
    if origin in (list, tuple, collections.abc.Iterable, Sequence):
        return {"type": "array", "items": schema_of(arguments[0], results)}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(arguments[1], results)}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        fields = {name: schema_of(each, results) for name, each in get_type_hints(hint).items()}
        results[hint.__name__] = {"type": "object", "properties": fields, "required": list(fields)}
        return {"$ref": f"#/components/schemas/{hint.__name__}"}
    return _SCALARS.get(origin, {})


def _one_of(choices: list[Schema]) -> Schema:
    distinct = [choice for place, choice in enumerate(choices) if choice not in choices[:place]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _choices(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf", [schema]))


class Parameter(NamedTuple):
    keyword: str
    schema: Schema
    default: object = None
    row: FilterRow | None = None

    @property
    def in_query(self) -> Schema:
        """An address has no choice of types, and gives a list by repeating the name."""
        choices = _choices(self.schema)
        is_single = self.row and self.row.repeated == "never"
        return next((each for each in choices if each["type"] == "array" and not is_single), choices[0])


def http_name(keyword: str) -> str:
    return "words" if keyword == "text_" else keyword.rstrip("_")


def parameters_of(function: Callable[..., object], filters: Sequence[FilterRow]) -> dict[str, Parameter]:
    """By their names in a request. `**filters` stands for the table's rows. No keyword may name a file."""

    def schema(hint: Any) -> Schema:
        return _one_of([each for each in _choices(schema_of(hint, {})) if each.get("type") in _JSON_TYPES])

    hints, found = get_type_hints(function, localns=_OVER_HTTP), []
    for keyword, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            (typed,) = get_args(get_type_hints(Index.search, localns=_OVER_HTTP)["filters"])
            of_rows = get_type_hints(typed)
            found += [Parameter(row.keyword, schema(of_rows[row.keyword]), row=row) for row in filters]
        elif "PathLike" not in str(hints[keyword]):
            found.append(Parameter(keyword, schema(hints[keyword]), parameter.default))
    return {http_name(each.keyword): each for each in found}


def as_keywords(parameters: Mapping[str, Parameter], query: bytes, body: bytes) -> dict[str, Any]:
    """From the address and the body together. Null counts as absent."""
    given = _from_body(body) if body else {}
    texts: dict[str, list[str]] = {}
    pairs = parse_qsl(query.decode(errors="surrogateescape"), True, errors="surrogateescape")
    for name, text in (pair for pair in pairs if pair[0] != "token"):
        texts.setdefault(name, []).append(text)
    if unknown := sorted({*given, *texts} - parameters.keys()):
        known = f"Use any of: {', '.join(parameters)}." if parameters else "It takes none."
        raise UsageError(f"This route takes nothing called {', '.join(map(repr, unknown[:5]))}. {known}")
    for name, values in texts.items():
        schema = parameters[name].in_query
        if name in given or (len(values) > 1 and schema["type"] != "array"):
            raise UsageError(f"'{name}' was given more than once, and takes one value. Give it once.")
        given[name] = _from_texts(values, schema)
    for name, parameter in parameters.items():
        if parameter.default is inspect.Parameter.empty and given.get(name) is None:
            raise UsageError(f"'{name}' is missing. Give it.")
    return {
        parameters[name].keyword: _checked(name, value, parameters[name].schema)
        for name, value in given.items()
        if value is not None
    }


def _from_body(body: bytes) -> dict[str, Any]:
    if body.count(b",") > _MOST_VALUES:
        raise UsageError(f"The body has over {_MOST_VALUES:,} values. Send them in several requests.")
    try:
        given = json.loads(body, object_pairs_hook=_each_once)
    except (ValueError, RecursionError) as error:
        raise UsageError(f'The body is not JSON ({error}). Send one such as {{"text": "a dog"}}.') from None
    if not isinstance(given, dict):
        raise UsageError('The body is no JSON object. Send one such as {"text": "a dog"}.')
    return given


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise UsageError(f"The body has {name[:60]!r} twice. Give it once, with a list for several.")
        found[name] = value
    return found


def _from_texts(texts: list[str], schema: Schema) -> object:
    """A text that is no number stays a text, to be refused."""
    if schema["type"] == "array":
        if schema["items"]["type"] != "string":
            texts = ",".join(texts).split(",")
        return [_from_texts([text], schema["items"]) for text in texts]
    with contextlib.suppress(ValueError, KeyError):
        return _PARSERS[schema["type"]](texts[0])
    return texts[0]


def _checked(name: str, value: Any, schema: Schema) -> object:
    """Only the type is checked here. `Index` checks the value."""
    for choice in _choices(schema):
        if choice["type"] == "integer" and isinstance(value, float) and value.is_integer():
            value = int(value)  # To JSON Schema, 3.0 is an integer.
        if type(value) not in _JSON_TYPES[choice["type"]] or (isinstance(value, int) and abs(value) >> 63):
            continue
        if choice["type"] == "array":
            return [_checked(name, item, choice["items"]) for item in value]
        return _decoded(name, value) if "contentEncoding" in choice else value
    wanted = " or ".join(_WORDS.get(choice["type"], "a list") for choice in _choices(schema))
    raise UsageError(f"'{name}' cannot be {json.dumps(value)[:60]}. Give {wanted}.")


def _decoded(name: str, text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise UsageError(f"'{name}' is not base64. Send the picture's bytes so, and not its path.") from None
