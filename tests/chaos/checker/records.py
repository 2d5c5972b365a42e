"""Avro's single-object encoding, by the schemas that Muster ships."""

import io
import json
from pathlib import Path

import fastavro

FOLDER = Path(__file__).parents[3] / "schemas"
HEADER_BYTES = 10

SCHEMAS = {
    b"\xc3\x01" + bytes.fromhex(fingerprint): (
        Path(path).name.partition(".")[0],
        fastavro.parse_schema(json.loads((FOLDER / path).read_text())),
    )
    for path, fingerprint in json.loads((FOLDER / "index.json").read_text()).items()
}
"""The name and schema of each record, by the bytes with which it begins."""


def decode(value):
    """The record's name and its fields."""
    name, schema = SCHEMAS[value[:HEADER_BYTES]]
    return name, fastavro.schemaless_reader(io.BytesIO(value[HEADER_BYTES:]), schema)
