"""Apache Kafka from its own jars: one process on loopback, whose data goes when it stops."""

import base64
import fcntl
import hashlib
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
START_SECONDS = 120

PROPERTIES = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller_port}
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs={data}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
auto.create.topics.enable=false
"""


def missing_tools():
    needed = ["java"] if _jar_folder().is_dir() else ["java", "mvn"]
    return [tool for tool in needed if not shutil.which(tool)]


@contextmanager
def run():
    java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(_fetch_jars() / "*")]
    with tempfile.TemporaryDirectory(prefix="muster-kafka-") as folder:
        port, controller_port = free_ports(2)
        properties, log = Path(folder, "server.properties"), Path(folder, "broker.log")
        data = Path(folder, "data").as_posix()
        properties.write_text(PROPERTIES.format(port=port, controller_port=controller_port, data=data))
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        _call([*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", properties])
        with log.open("wb") as output:
            broker = subprocess.Popen([*java, "kafka.Kafka", properties], stdout=output, stderr=output, cwd=folder)
        try:
            _await_answer(broker, port, log)
            yield f"127.0.0.1:{port}"
        finally:
            broker.kill()
            broker.wait()


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


def _jar_folder():
    return CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"


def _fetch_jars():
    """The folder gets its name only when complete, so a download that was cut off is never used."""
    jars = _jar_folder()
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "fetching").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test workers start together, and two Mavens would share one repository.
        if not jars.is_dir():
            fetched = Path(scratch, "jars")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={fetched}"]
            _call(["mvn", "-q", "-B", "-f", POM, *goal])
            fetched.rename(jars)
    return jars


def _call(command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed while setting up Kafka:\n{(done.stdout + done.stderr)[-3000:]}")


def _await_answer(broker, port, log):
    deadline = time.monotonic() + START_SECONDS
    while not _answers(port):
        if broker.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Kafka did not start (it needs Java 17 or later):\n{log.read_text()[-3000:]}")
        time.sleep(0.2)


def _answers(port):
    """The port may open before the broker serves it, so send the smallest request there is: ApiVersions."""
    request = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=2) as connection:
            connection.sendall(request)
            return bool(connection.recv(4))
    except OSError:
        return False
