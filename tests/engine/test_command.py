"""`muster engine` as a process."""

import asyncio
import itertools
import signal

import pytest

from muster.model.events import EngineStarted, InputAnswered
from tests.engine.pool import job, node


async def test_sigkill_under_load_loses_no_input_and_answers_none_twice(site, pool, muster):
    names = (f"job{n}" for n in itertools.count())
    sent = []

    async def load():
        while True:
            sent.extend(itertools.islice(names, 10))
            await pool.send(*map(job, sent[-10:]))
            if done.is_set():
                return
            await asyncio.sleep(0.02)

    done = asyncio.Event()
    await pool.send(node(vcore=1_000_000))
    loading = asyncio.create_task(load())
    for _ in range(3):
        answered = len(await pool.events(InputAnswered))
        engine = muster.start("engine", *site.flags)
        await pool.until(InputAnswered, answered + 20)
        assert engine.kill() == -signal.SIGKILL
    done.set()
    await loading
    muster.run("engine", "--drain", *site.flags)

    await pool.assert_each_input_answered_once()
    assert sorted(await pool.placed()) == sorted(sent)
    published = [state.seq for state in await pool.states()]
    assert published == sorted(set(published))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_ends_it_cleanly(site, pool, muster, stop):
    engine = muster.start("engine", *site.flags)
    await pool.until(EngineStarted)
    assert engine.stop(stop) == 0
    assert all(" INFO " in line for line in engine.stderr.splitlines())


async def test_a_fenced_engine_says_so_and_exits(site, pool, muster):
    engine = muster.start("engine", *site.flags)
    await pool.until(EngineStarted)
    await pool.drain()
    await pool.send(node())
    assert engine.wait() == 1
    assert engine.stderr.splitlines()[-1].startswith("Error: another engine has taken over pool 'default'")
    assert "Traceback" not in engine.stderr
