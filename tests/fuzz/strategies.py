"""How much to fuzz, and ways to spoil a valid sample. MUSTER_TEST_FUZZ_EXAMPLES asks for a long, random run."""

import json
import os
import re

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_LONG_RUN = int(os.environ.get("MUSTER_TEST_FUZZ_EXAMPLES", "0"))

fuzz = settings(
    max_examples=_LONG_RUN or 50,
    derandomize=not _LONG_RUN,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

NUMBERS = [
    *("0", "-0", "-1", "+1", "00", "010", "0x1f", "1_0", ".", ".5", "5.", "1,5", "1.000", "1 000", "0.0000001"),
    *(
        "1e3",
        "1e19",
        "1e308",
        "-1e308",
        "1e-320",
        "1e999",
        "NaN",
        "Infinity",
        "-inf",
        "2147483648",
        "9" * 19,
        "9" * 400,
    ),
    *("9223372036854775807", "9223372036854775808", "-9223372036854775809", "9" * 5000, "1Ei", "1m", "1K", "8Pc"),
    *("\N{ARABIC-INDIC DIGIT THREE}", "\N{SUPERSCRIPT TWO}", "\N{MINUS SIGN}1", "1h30m", "99999-99:99", "2562048h"),
]
WORDS = [
    *("", " ", "\t", "\n", "\r", "\0", "\x1b[2J", "\x85", "\u2028", "\ufeff", "\udcff", "é", "🙂", "x" * 300),
    *("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "\N{LATIN SMALL LETTER LONG S}", "\N{KELVIN SIGN}"),
    *("null", "true", "~", "N/A", "Unknown", "root", "root.", "cpu", "gpu", "memory", "*", "{0}", "%s"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31 23:59:59", "2026-02-30", "31.12.2026 13:00 PM"),
]
MARKS = [*"\"'\\,;|:=()[]{}<>#&*!?%@`/+-", "\\ud800", "\\u0000", "&a ", "*a", "<<: ", "!!binary ", "!!null ", "---\n"]

_TOKENS = re.compile(r"[0-9][0-9.]*|\w+|\s+|.", re.DOTALL)
_PLACES = st.integers(0, 2**16)

awkward = st.sampled_from(NUMBERS) | st.sampled_from(WORDS) | st.sampled_from(MARKS) | st.text(max_size=4)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | awkward | st.sampled_from([2**63, 1e308, -1e308])
json_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3), max_leaves=4
)


def strung(*words, most=12):
    """These words and awkward ones, in any order."""
    return st.lists(st.sampled_from(words) | st.sampled_from(words) | awkward, max_size=most).map("".join)


@st.composite
def mutated(draw, text):
    """With a few of its words changed, dropped, repeated or moved. Changing a number keeps most formats readable."""
    tokens = _TOKENS.findall(text)
    numbers = [at for at, token in enumerate(tokens) if token[0].isdigit()] or [0]
    for _ in range(draw(st.integers(1, 3))):
        at, other = draw(_PLACES) % len(tokens), draw(_PLACES) % len(tokens)
        match draw(st.sampled_from(["number", "number", "replace", "insert", "copy", "drop", "cut"])):
            case "number":
                tokens[numbers[at % len(numbers)]] = draw(st.sampled_from(NUMBERS))
            case "replace":
                tokens[at] = draw(awkward)
            case "insert":
                tokens[at] += draw(awkward)
            case "copy":
                tokens[at] = tokens[other]
            case "drop":
                tokens[at : at + other % 8] = [""] * len(tokens[at : at + other % 8])
            case "cut":
                tokens[at:] = [""] * len(tokens[at:])
    return "".join(tokens)


@st.composite
def damaged(draw, data):
    """With a few runs of its bytes replaced, at times by one of Avro's extreme lengths."""
    patches = st.binary(max_size=4) | st.sampled_from([b"\xff" * 9 + b"\x01", b"\xfe" + b"\xff" * 8 + b"\x01", b"\x01"])
    for _ in range(draw(st.integers(1, 3))):
        at = draw(_PLACES) % (len(data) + 1)
        data = data[:at] + draw(patches) + data[at + draw(st.sampled_from([0, 1, 1, 2, 1000])) :]
    return data


@st.composite
def reshaped(draw, document):
    """JSON text of plain data in which a few values are of any kind, or are missing."""
    top = [json.loads(json.dumps(document))]
    for _ in range(draw(st.integers(1, 3))):
        places = list(_places(top))
        owner, key = places[draw(_PLACES) % len(places)]
        if owner is top or draw(st.integers(0, 4)):
            owner[key] = draw(json_values)
        else:
            del owner[key]
    return json.dumps(top[0], indent=draw(st.sampled_from([None, 1])))


def _places(owner):
    for key in owner if isinstance(owner, dict) else range(len(owner)):
        if isinstance(owner[key], dict | list):
            yield from _places(owner[key])
        yield owner, key


def as_bytes(text):
    return text.encode(errors="surrogateescape")
