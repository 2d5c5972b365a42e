"""Collected only as root. The jobs run as `nobody`."""

import pwd

import pytest

from muster.agent.accounts import agent_policy
from muster.model.base import MusterError

NOBODY = pwd.getpwnam("nobody")
WHO = ["sh", "-c", "echo $(id -ru) $(id -u) $(id -G) $USER > /dev/stdout"]


@pytest.mark.parametrize(("user", "run_as"), [("nobody", None), ("ada", "nobody")])
async def test_a_job_runs_as_its_submitter_or_the_configured_account(bench, user, run_as):
    await bench.start_agent(accounts=agent_policy(run_as, allow_root=False))
    _, output = await bench.run(WHO, user=user)
    assert output == f"{NOBODY.pw_uid} {NOBODY.pw_uid} {NOBODY.pw_gid} nobody\n"


@pytest.mark.parametrize(("user", "cause"), [("root", "--allow-root"), ("no-such-user", "has no account")])
async def test_root_and_strangers_are_refused(bench, user, cause):
    await bench.start_agent(accounts=agent_policy(None, allow_root=False))
    ending, output = await bench.run(WHO, user=user)
    assert ending == (127, "startFailed") and cause in output


async def test_root_needs_the_flag(bench):
    with pytest.raises(MusterError, match="--allow-root"):
        agent_policy("root", allow_root=False)
    await bench.start_agent(accounts=agent_policy(None, allow_root=True))
    assert await bench.run(["id", "-u"], user="root") == ((0, "exited"), "0\n")


async def test_the_working_folder_is_entered_without_privileges(bench):
    await bench.start_agent(accounts=agent_policy(None, allow_root=False))
    _, output = await bench.run(["ls"], user="nobody", working_dir=str(bench.folder))
    assert "cannot enter the folder" in output and "Permission denied" in output
