"""Reading the output that a supervisor keeps."""

from pathlib import Path

from muster.agent.supervisor import ENDING, OUTPUT
from muster.link.logs import LogChunk


def read_output(folder: Path, offset: int, limit: int) -> LogChunk:
    """From `offset`, or from the oldest byte that is still kept."""
    finished = (folder / ENDING).exists()  # Looked at first: once it is there, the output is whole.
    for start in _starts(folder):
        position = max(offset, start)
        try:
            with (folder / f"{OUTPUT}{start}").open("rb") as file:
                end = start + file.seek(0, 2)
                if position < end:
                    file.seek(position - start)
                    data = file.read(limit)
                    position += len(data)
                    return LogChunk(data, position, finished and position == end and start == _starts(folder)[-1])
        except FileNotFoundError:
            continue  # The supervisor has just dropped it.
    return LogChunk(b"", offset, finished)


def append_note(folder: Path, text: str) -> None:
    """A line from Muster itself. Only for a job without a supervisor."""
    with (folder / f"{OUTPUT}{max(_starts(folder), default=0)}").open("ab") as file:
        file.write(f"muster: {text}\n".encode(errors="replace"))


def _starts(folder: Path) -> list[int]:
    return sorted(int(path.name.removeprefix(OUTPUT)) for path in folder.glob(f"{OUTPUT}*"))
