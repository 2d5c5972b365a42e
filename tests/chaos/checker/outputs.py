"""The answers and app-states topics say what the log says, and nothing that a consumer saw is taken back."""

from collections import Counter

from tests.chaos.checker.records import decode

SOURCES = {"InputAnswered": "answers", "AppStateChanged": "app-states"}
COMPARED = {
    "answers": ("id", "topic", "offset", "refusal", "rejection", "repeats"),
    "app-states": ("app", "submission", "state", "previous", "queue", "result"),
}


class Outputs:
    def __init__(self, report):
        self._report = report
        self._due = {topic: {} for topic in COMPARED}

    def observe(self, event):
        if topic := SOURCES.get(event.kind):
            self._due[topic][event.seq] = _gist(topic, event.time, event.fields)

    def conclude(self, topics):
        for topic, due in self._due.items():
            published = Counter()
            for offset, value in topics[topic].items():
                _, record = decode(value)
                published[record["seq"]] += 1
                if due.get(record["seq"]) != _gist(topic, record["time"], record):
                    self._report(f"contradicted: {topic} at offset {offset} is not what event {record['seq']} says")
            for seq in due:
                if not published[seq]:
                    self._report(f"lost: event {seq} is not on {topic}")
                # After a torn transaction a state is published again. An answer never is.
                elif published[seq] > 1 and topic == "answers":
                    self._report(f"doubled: event {seq} is on answers {published[seq]} times")


def check_witness(seen, topics, report):
    for topic, offset, value in seen:
        if topics[topic].get(offset) != value:
            report(f"contradicted: {topic} no longer holds what a consumer saw at offset {offset}")


def _gist(topic, time, fields):
    return time, *(fields[name] for name in COMPARED[topic])
