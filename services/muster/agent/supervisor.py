"""The parent of one job. It outlives the agent, keeps the job's output, stops it when told, and records its end.

It is run as a script, with the job's folder and the control pipe's descriptor as arguments and its order on stdin.
There is one for each job, so it imports only a little of the standard library.
"""

import contextlib
import json
import os
import select
import signal
import sys
import time
import warnings  # noqa: F401  os.execvpe imports it, at a time when the job's account may be unable to.
from pathlib import Path
from typing import NoReturn, TypedDict

CONTROL = "control"
"""A named pipe. It has a reader exactly as long as the supervisor lives, and any byte in it means stop."""
PROCESS = "process.json"
"""Written before the command runs. Without it, the job has not been started."""
ENDING = "ending.json"
OUTPUT = "output."
"""Followed by the offset at which the file begins."""

OUTPUT_FILES = 4
NOT_STARTED = 127
_READ_BYTES = 65536
_LAST_READS = 64
_POLL_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36


class Identity(TypedDict):
    uid: int
    gid: int
    groups: list[int]


class Order(TypedDict):
    command: list[str]
    env: dict[str, str]
    folder: str
    identity: Identity | None
    cgroup: str | None
    grace_period: float
    output_limit: int


class Process(TypedDict):
    pid: int
    boot: str
    born: str | None
    cgroup: str | None


def write_durably(path: Path, content: bytes) -> None:
    """Readers see all of it or none, also after a power cut."""
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def birth(pid: int) -> str | None:
    """The clock tick at which it started. With the boot's id, that tells it from any other process with its number."""
    status = _status(pid)
    return status[19] if status else None


def kill_cgroup(cgroup: str | None) -> None:
    """Reaches the processes that have left the job's group, too."""
    if cgroup:
        with contextlib.suppress(OSError):
            Path(cgroup, "cgroup.kill").write_text("1")


def _status(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat from the state on; none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


def _adopt_orphans() -> None:
    """torchrun and timeout take their programs out of the job's group. This way, none gets out of reach."""
    with contextlib.suppress(ImportError):  # Python can be built without it.
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _children() -> dict[int, list[str]]:
    """With their statuses. A child's number, and its group's, go to no other process until it is reaped."""
    own = str(os.getpid())
    statuses = ((int(entry.name), _status(entry.name)) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return {pid: status for pid, status in statuses if status and status[1] == own}


def _kill_children() -> None:
    """Each one that dies hands its own children on, so this reaches all that descend from the job."""
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)  # Most jobs leave nothing, which spares the search.
        while killed := [pid for pid in _children() if _kill(pid)]:
            for pid in killed:
                os.waitpid(pid, 0)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:
        return False
    return True


def _ran_out_of_memory(cgroup: str | None) -> bool:
    try:
        lines = Path(cgroup, "memory.events").read_text().splitlines() if cgroup else []
    except OSError:
        return False
    return any(line.startswith("oom_kill ") and line != "oom_kill 0" for line in lines)


class Output:
    """Keeps the latest output. The job must not fail for a full disk, so what cannot be written is dropped."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._file_bytes = limit // OUTPUT_FILES
        self._offset = 0

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            while data:
                used = self._offset % self._file_bytes
                start = self._offset - used
                if not used:
                    self._file(start - OUTPUT_FILES * self._file_bytes).unlink(missing_ok=True)
                with self._file(start).open("ab", buffering=0) as file:
                    written = file.write(data[: self._file_bytes - used])
                self._offset, data = self._offset + written, data[written:]

    def note(self, text: str) -> None:
        self.write(f"muster: {text}\n".encode(errors="replace"))

    def _file(self, start: int) -> Path:
        return self._folder / f"{OUTPUT}{start}"


def _become_the_job(folder: Path, order: Order, output: int, complaints: int) -> NoReturn:
    """Runs in the child. Nothing that the user chose takes effect before the privileges are gone."""
    action = "record the start"
    try:
        os.setsid()
        pid = os.getpid()
        process = Process(pid=pid, boot=boot_id(), born=birth(pid), cgroup=order["cgroup"])
        write_durably(folder / PROCESS, json.dumps(process).encode())
        action = "join the job's cgroup"
        if order["cgroup"]:
            Path(order["cgroup"], "cgroup.procs").write_text(str(pid))
        action = "switch to the job's account"
        if identity := order["identity"]:
            os.fchown(output, identity["uid"], identity["gid"])  # Or it could not open /dev/stdout.
            os.setgroups(identity["groups"])
            os.setgid(identity["gid"])
            os.setuid(identity["uid"])
        _connect_streams(output)
        action = f"enter the folder {order['folder']!r}"
        os.chdir(order["folder"])
        action = f"run {order['command'][0]!r}"
        os.execvpe(order["command"][0], order["command"], order["env"])
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        os.write(complaints, f"cannot {action}: {cause}".encode(errors="replace")[: select.PIPE_BUF])
    finally:
        os._exit(NOT_STARTED)


def _connect_streams(output: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)


class Supervisor:
    def __init__(self, folder: Path, control: int, order: Order) -> None:
        self._folder = folder
        self._control = control
        self._order = order
        self._output = Output(folder, order["output_limit"])
        self._kill_at: float | None = None
        self._terminated = False
        self._pipe, job_output = os.pipe()
        self._complaints, job_complaints = os.pipe()
        _adopt_orphans()
        self._pid = os.fork()
        if not self._pid:
            _become_the_job(folder, order, job_output, job_complaints)
        os.close(job_complaints)
        self._warned_groups = {self._pid}
        # The other end of the output pipe stays open here, so a job that closes its own causes no end of file.
        os.set_blocking(self._pipe, False)

    def run(self) -> None:
        self._watch()
        # The main process is not reaped yet, so its number cannot have gone to another process or group.
        self._signal(signal.SIGKILL)
        kill_cgroup(self._order["cgroup"])
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        _kill_children()
        for _ in range(_LAST_READS):  # Bounded, since a process that has changed its account may write for ever.
            self._copy_output()
        if not self._terminated:  # Otherwise the machine is going down, which is not the job's failure.
            self._record(*self._judge(status))

    def _watch(self) -> None:
        signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        sources = select.poll()
        for source in (self._pipe, self._control, signals):
            sources.register(source, select.POLLIN)
        while not self._is_over():
            for source, _ in sources.poll(None if self._kill_at is None else _POLL_SECONDS * 1000):
                if source == self._pipe:
                    self._copy_output()
                elif signal.SIGTERM in os.read(source, _READ_BYTES) or source == self._control:
                    self._terminated |= source == signals
                    self._stop()

    def _is_over(self) -> bool:
        ended = self._main_has_ended()
        if self._kill_at is None:
            return ended
        # A wrapper script dies of SIGTERM at once, while the program under it still needs its grace period.
        return time.monotonic() >= self._kill_at or (ended and not self._warn_orphans())

    def _main_has_ended(self) -> bool:
        """Reaps the orphans that have."""
        while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if child.si_pid == self._pid:
                return True
            os.waitpid(child.si_pid, 0)
        return False

    def _warn_orphans(self) -> bool:
        """Nobody is left to pass SIGTERM on to those in groups of their own. False if none lives."""
        groups = {int(status[2]) for status in _children().values() if status[0] != "Z"}
        for group in groups - self._warned_groups:
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGTERM)
        self._warned_groups |= groups
        return bool(groups)

    def _stop(self) -> None:
        if self._kill_at is None:
            self._kill_at = time.monotonic() + self._order["grace_period"]
            self._signal(signal.SIGTERM)
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        try:
            os.killpg(self._pid, number)
        except ProcessLookupError:
            os.kill(self._pid, number)  # It has not made its group yet.
        except PermissionError:
            self._output.note("the job has changed its account, so it cannot be signalled")

    def _copy_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._output.write(os.read(self._pipe, _READ_BYTES))

    def _judge(self, status: int) -> tuple[int, str]:
        if complaint := os.read(self._complaints, select.PIPE_BUF):
            self._output.note(complaint.decode(errors="replace"))
            return NOT_STARTED, "startFailed"
        exit_code = status if status >= 0 else 128 - status
        if exit_code and _ran_out_of_memory(self._order["cgroup"]):
            self._output.note("the job was killed for using more memory than it asked for")
            return exit_code, "outOfMemory"
        return exit_code, "exited" if status >= 0 else "signal"

    def _record(self, exit_code: int, cause: str) -> None:
        while True:
            try:
                return write_durably(
                    self._folder / ENDING, json.dumps({"exitCode": exit_code, "cause": cause}).encode()
                )
            except FileNotFoundError:
                return None  # The folder has been deleted, so nobody is waiting.
            except OSError:
                time.sleep(1)  # The disk is full. The status is worth waiting for.


def main() -> None:
    # An agent that dies while it writes the order leaves it unreadable, and then nothing is started.
    order: Order = json.load(sys.stdin)
    control = int(sys.argv[2])
    # The child holds it up to its exec, so a job about to be recorded never looks as if it would not start.
    os.set_inheritable(control, False)
    Supervisor(Path(sys.argv[1]), control, order).run()


if __name__ == "__main__":
    main()
