import sys

import pytest

from benchmarks.speed.measure import run


def test_the_peak_memory_is_the_commands_own_and_not_the_benchmarks():
    held = b"x" * 300_000_000
    small, large = (run(sys.executable, "-c", f"b'x' * {size}").megabytes for size in (1, 100_000_000))
    assert small < 100 < large < len(held) / 1e6


@pytest.mark.parametrize("text", ["", "one", "one\ntwo\n"])
def test_the_output_is_the_commands_own(text):
    assert run(sys.executable, "-c", f"print({text!r}, end='')").output == text.encode()


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(SystemExit, match="failed: false"):
        run("false")


def test_a_commands_messages_are_shown_only_if_it_fails(capfd):
    run("sh", "-c", "echo a warning >&2")
    assert capfd.readouterr() == ("", "")
    with pytest.raises(SystemExit, match="\nthe cause\n"):
        run("sh", "-c", "echo the cause >&2; exit 1")
