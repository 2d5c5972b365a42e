import pytest

from muster.model.base import SECOND
from muster.model.durations import DurationError, format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("0", 0),
        ("-0s", 0),
        ("+45s", 45 * SECOND),
        ("250ms", 250_000),
        ("2h5m", 7500 * SECOND),
        ("1m1ms", 60_001_000),
        (".5m", 30 * SECOND),
        ("2.s", 2 * SECOND),
        ("0.1s", 100_000),
        ("7us", 7),
        ("7\N{MICRO SIGN}s", 7),
        ("1ns", 1),
        ("500ns500ns", 1),
        ("-1ns", -1),
        ("2562047h", 2562047 * 3600 * SECOND),
    ],
)
def test_a_duration_is_read_as_go_reads_it(text, span):
    assert parse_duration(text) == span


@pytest.mark.parametrize("text", ["", "15", "2d", "5 s", "s", ".s", "1h-5m", "1e3s", "5s\n", "2562048h", "1s" * 10_000])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(DurationError):
        parse_duration(text)


@pytest.mark.parametrize("text", ["0s", "0.001ms", "250ms", "1s", "2.5s", "10m", "1h30m", "26h1.000001s", "-1m30s"])
def test_a_formatted_duration_reads_back_the_same(text):
    assert format_duration(parse_duration(text)) == text
