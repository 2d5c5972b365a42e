"""Going on after an input topic has expired, been recreated, or been restored."""

import json

import pytest

from muster.engine.losses import InputsLost
from muster.model.events import InputAnswered, InputLossAccepted
from muster.model.topics import Topic
from tests.engine.pool import Pool, job, node
from tests.engine.test_faults import expire


def kill(name):
    """An input without an id."""
    return {"type": "app.kill", "app": name}


async def restore(source, bus, *asks):
    async with bus.writer() as writer:
        await writer.commit(await source.values(Topic.EVENTS), [], {})
    await Pool(bus).send(*asks)
    return Pool(bus)


@pytest.mark.parametrize(
    ("copied", "new"),
    [
        pytest.param([], [], id="empty"),
        pytest.param([], [job(f"new{n}") for n in range(6)], id="recreated, and grown past the offset"),
        pytest.param([], [kill("x"), job("new")], id="recreated, with a new input that looks like an old one"),
        pytest.param([job("a"), kill("x")], [job("new")], id="an older backup"),
        pytest.param([job("b"), kill("y")], [job("new")], id="a copy whose offsets have moved"),
        pytest.param([kill("y")], [kill("y")], id="a copy of the last, and the same again"),
    ],
)
async def test_nothing_is_answered_twice_and_nothing_that_is_there_is_skipped(embedded_site, copied, new):
    async with embedded_site.open() as old, embedded_site.open("restored") as bus:
        await Pool(old).send(job("a"), kill("x"), job("b"), kill("y"))
        await Pool(old).drain()
        pool = await restore(Pool(old), bus, *copied, *new)
        with pytest.raises(InputsLost, match="--pool restored --drain --accept-input-loss"):
            await pool.drain()
        await pool.drain(accept_input_loss=True)
        await pool.drain()
        await pool.send(job("later"))
        await pool.drain(accept_input_loss=True)

        (loss,) = await pool.events(InputLossAccepted)
        assert (loss.topic, loss.read_to, loss.resumes_at, loss.copies) == ("asks", 4, len(copied), len(copied))
        assert [json.loads(answer.payload) for answer in (await pool.events(InputAnswered))[4:]] == [*new, job("later")]


async def test_inputs_that_expired_unread_are_recorded_as_lost(kafka, kafka_site, kafka_pool):
    await kafka_pool.send(node(), job("a"))
    await kafka_pool.drain()
    await kafka_pool.send(job("lost"), job("kept"))
    await expire(kafka, kafka_site, Topic.ASKS, before=2)
    await kafka_pool.drain(accept_input_loss=True)
    (loss,) = await kafka_pool.events(InputLossAccepted)
    assert (loss.read_to, loss.resumes_at, loss.copies) == (1, 2, 0)
    assert await kafka_pool.placed() == ["a", "kept"]


async def test_the_command_records_the_loss_and_the_readers_of_the_log_pass_over_it(embedded_site, muster):
    async with embedded_site.open("old") as old, embedded_site.open() as bus:
        await Pool(old).send(node(), job("a"))
        await Pool(old).drain()
        await restore(Pool(old), bus, job("b"))
    drained = muster.run("engine", "--drain", "--accept-input-loss", *embedded_site.flags)
    assert "Accepted that the nodes topic of pool default now ends at offset 0" in drained.stderr
    verify = muster.start("replay", "--verify", *embedded_site.flags)
    muster.run("projector", "--drain", *embedded_site.flags)
    apps = json.loads(muster.run("apps", "--json", *embedded_site.flags).stdout)["apps"]
    assert {name: app["allocated"] for name, app in apps.items()} == {"a": 1, "b": 1}
    assert verify.wait() == 0, verify.stdout + verify.stderr
