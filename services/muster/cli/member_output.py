"""One member's output on its way to stdout."""

import codecs
import re
import sys

from muster.cli.text import printable

LINE_BYTES = 64 * 1024
"""A longer line is broken, where lines carry a label."""

# Colours, and rubbing out a line as progress bars do. Other sequences can retitle a window or fill the clipboard.
_HARMLESS_OR_CONTROL = re.compile(r"(\x1b\[[0-9;:]{0,40}[mK])|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_UNFINISHED_SEQUENCE = re.compile(r"\x1b(\[[0-9;:]{0,40})?\Z")


class MemberOutput:
    """With a label, whole lines only, so that members do not cut into each other. Without, the bytes as they come."""

    def __init__(self, label: str | None) -> None:
        self._label = None if label is None else f"[{printable(label)}] ".encode()
        self._partial = b""
        self._screen = _Screen() if sys.stdout.isatty() else None

    def write(self, data: bytes) -> None:
        if self._label is None:
            self._emit(data)
            return
        lines = (self._partial + data).splitlines(keepends=True)
        # A last \r may be the first half of \r\n.
        unfinished = lines and not lines[-1].endswith(b"\n") and len(lines[-1]) < LINE_BYTES
        self._partial = lines.pop() if unfinished else b""
        self._emit(b"".join(self._label + line.rstrip(b"\r\n") + b"\n" for line in lines))

    def end(self) -> None:
        if self._partial:
            self.write(b"\n")

    def _emit(self, data: bytes) -> None:
        if self._screen:
            sys.stdout.write(self._screen.safe(data))
        else:
            sys.stdout.buffer.write(data)
        sys.stdout.flush()


class _Screen:
    """An admin reads other people's output, and it must not take over their terminal."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")
        self._held = ""

    def safe(self, data: bytes) -> str:
        text = self._held + self._decoder.decode(data)
        cut = unfinished.start() if (unfinished := _UNFINISHED_SEQUENCE.search(text)) else len(text)
        self._held = text[cut:]
        return _HARMLESS_OR_CONTROL.sub(lambda match: match[1] or printable(match[0]), text[:cut])
