"""The Avro schema of a record of the model."""

import inspect
import json
from typing import Any

import msgspec
from msgspec import inspect as types

from muster.model.base import Record

NAMESPACE = "muster"

Json = Any

# A word from a list is a string, not an Avro enum, so that the list can grow without a new schema.
_PRIMITIVES: dict[type[types.Type], str] = {
    types.NoneType: "null",
    types.BoolType: "boolean",
    types.IntType: "long",
    types.FloatType: "double",
    types.StrType: "string",
    types.BytesType: "bytes",
    types.EnumType: "string",
    types.LiteralType: "string",
}


def derive_schema(kind: type[Record]) -> dict[str, Json]:
    """Self-contained: a nested record is defined where it first appears."""
    schema = _type(types.type_info(kind), set())
    if tag := kind.__struct_config__.tag:
        schema["doc"] += f" In JSON its type is {tag}."
    return {"type": "record", "namespace": NAMESPACE, **schema}


def _type(info: types.Type, defined: set[str]) -> Json:
    match info:
        case types.Metadata():
            return _type(info.type, defined)
        case types.UnionType():
            return [_type(branch, defined) for branch in info.types]
        case types.ListType() | types.VarTupleType():
            return {"type": "array", "items": _type(info.item_type, defined)}
        case types.DictType():
            return {"type": "map", "values": _type(info.value_type, defined)}
        case types.StructType():
            return _record(info, defined)
    if type(info) not in _PRIMITIVES:
        raise TypeError(f"{info} has no Avro form")
    return _PRIMITIVES[type(info)]


def _record(info: types.StructType, defined: set[str]) -> Json:
    name = info.cls.__name__
    if name in defined:
        return name
    defined.add(name)
    return {
        "type": "record",
        "name": name,
        "doc": " ".join(inspect.cleandoc(info.cls.__doc__ or "").split()),
        "fields": [_field(field, defined) for field in info.fields],
    }


def _field(field: types.Field, defined: set[str]) -> Json:
    schema = {"name": field.encode_name, "type": _type(field.type, defined), "doc": _doc(field.type)}
    if not field.required:
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        schema["default"] = json.loads(msgspec.json.encode(default))
    if isinstance(schema["type"], list):
        # Avro wants a union's default to be of its first branch.
        null_first = schema.get("default") is None
        schema["type"].sort(key=lambda branch: (branch == "null") != null_first)
    return schema


def _doc(info: types.Type) -> str:
    text = (info.extra_json_schema or {}).get("description", "") if isinstance(info, types.Metadata) else ""
    words = _words(info)
    return f"{text} One of: {', '.join(words)}." if text and words else str(text)


def _words(info: types.Type) -> list[str]:
    match info:
        case types.Metadata():
            return _words(info.type)
        case types.UnionType():
            return [word for branch in info.types for word in _words(branch)]
        case types.EnumType():
            return [member.value for member in info.cls]
        case types.LiteralType():
            return [str(value) for value in info.values]
    return []
