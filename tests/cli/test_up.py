import json
import re
import signal
from pathlib import Path

from muster.model.base import SECOND
from muster.simulator.demo import ROUND_SECONDS, demo_inputs
from muster.simulator.simulation import Simulation
from tests.cli.lines import job, node


def test_up_decides_and_projects(muster, embedded_site, scenario, queues, until):
    flags = embedded_site.flags
    muster.run("publish", scenario(node(), job("early"), job("stray", queue="root.other")), *flags)
    up = muster.start("up", "--queues", queues, *flags)
    until(lambda: "stray" in muster.run("apps", "--json", *flags, check=False).stdout, up)
    apps = json.loads(muster.run("apps", "--json", *flags).stdout)["apps"]
    assert (apps["early"]["allocated"], apps["stray"]["state"]) == (1, "Rejected")
    assert up.stop(signal.SIGINT) == 0


def test_up_ends_with_the_error_of_a_part(muster, embedded_site):
    failed = muster.run("up", "--views", "mysql://", *embedded_site.flags, check=False)
    assert failed.returncode == 1
    assert failed.stderr.splitlines()[-1].startswith("Error: views cannot be kept in mysql")
    assert "Traceback" not in failed.stderr


def test_the_demo_shows_a_preemption_and_leaves_nothing_behind(muster, tmp_path, until):
    demo = muster.start("up", "--demo", env={"MUSTER_BUS": str(tmp_path / "live")})
    until(lambda: "preempted for pretrain-1" in demo.stdout, demo)
    folder = re.search(r"muster queues --bus (\S+)", demo.stdout)[1]
    assert "root.research" in muster.run("queues", "--bus", folder).stdout
    assert demo.stop() == 0
    assert "GPUs in use" in demo.stdout
    assert not Path(folder).exists()
    assert not (tmp_path / "live").exists()


def test_the_demo_builds_up_no_backlog():
    simulation = Simulation(demo_inputs())
    for _ in simulation.run(30 * ROUND_SECONDS * SECOND - 1):
        pass
    outcome = simulation.outcome()
    results = [app["result"] for app in outcome["apps"].values()]
    assert outcome["summary"]["refused"] == 0
    assert set(results) <= {"succeeded", None}
    assert results.count(None) <= 5 < results.count("succeeded")
