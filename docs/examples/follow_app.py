"""Follow an application's states until it ends, with aiokafka, fastavro and Muster's schemas/ folder alone.

Usage: python follow_app.py HOST:PORT TOPIC SCHEMAS APP. The exit status is 0 if the application succeeded.
"""

import asyncio
import io
import json
import sys
from pathlib import Path

import fastavro
from aiokafka import AIOKafkaConsumer


def load_schemas(folder):
    """Every version of the record, by the ten bytes with which its records begin."""
    index = json.loads((folder / "index.json").read_text())
    return {
        b"\xc3\x01" + bytes.fromhex(fingerprint): fastavro.parse_schema(json.loads((folder / path).read_text()))
        for path, fingerprint in index.items()
        if path.startswith("AppStateRecord.")
    }


async def follow(server, topic, schemas, app):
    # Without read_committed, a consumer also sees transactions that were never committed.
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=server, isolation_level="read_committed", auto_offset_reset="earliest"
    ) as consumer:
        while True:
            message = await consumer.getone()
            if message.key == app.encode():
                change = fastavro.schemaless_reader(io.BytesIO(message.value[10:]), schemas[message.value[:10]])
                print(app, change["state"], flush=True)
                if change["result"]:
                    return change["result"]


if __name__ == "__main__":
    server, topic, folder, app = sys.argv[1:]
    result = asyncio.run(follow(server, topic, load_schemas(Path(folder)), app))
    print(app, result)
    sys.exit(result != "succeeded")
