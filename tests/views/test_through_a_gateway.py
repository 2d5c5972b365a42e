import asyncio
import time

from tests.gateway.served import eventually, job, serve
from tests.views.asking import answer, error, invoke


async def test_the_commands_give_the_same_answers_through_a_gateway(embedded_site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    async with serve(embedded_site, tmp_path) as pool:
        remote, local = ("--gateway", pool.url, "--token", pool.tokens["ops"]), ("--views", pool.views_url)

        async def history_has(text):
            return text in (await asyncio.to_thread(invoke, "history", "etl", *remote)).stdout

        await pool.send("ops", job("etl", count=5))
        await eventually(lambda: history_has("Placed"))
        await pool.send("ops", {"type": "app.kill", "app": "etl"})
        await eventually(lambda: history_has("Killed"))
        await pool.stop("engine", "projector")

        times = [each["time"] / 1e6 for each in answer("history", "etl", *local)["history"]]
        for command in (
            ["why", "etl", "--at", times[-1]],
            ["history", "etl", "--limit", 3],
            ["usage", "--from", times[0], "--until", times[-1]],
            ["usage", "--until", times[-1]],
            ["apps", "--at", times[0]],
        ):
            assert await asyncio.to_thread(answer, *command, *remote) == answer(*command, *local)
        future = await asyncio.to_thread(answer, "why", "etl", "--at", "2200-01-01", *remote)
        assert future["at"] <= time.time() * 1e6
        assert answer("why", "etl", *local)["endedBy"]["actor"] == "ops"
        assert "no such application" in await asyncio.to_thread(error, "why", "nobody", *remote)
