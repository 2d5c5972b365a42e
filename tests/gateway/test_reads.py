import asyncio

from tests.gateway.served import job, problem


async def test_a_read_waits_for_the_write_that_it_names(pool_on_each_bus):
    pool = pool_on_each_bus
    await pool.items("ann", "/v1/apps")
    await pool.stop("projector")
    seq = await pool.send("ann", job("etl"))
    reading = asyncio.create_task(pool.items("ann", "/v1/apps", minSeq=seq))
    assert await pool.items("ann", "/v1/apps") == []
    pool.start_projector()
    assert [app["app"] for app in await reading] == ["etl"]


async def test_filters_and_pages(pool):
    for number in range(5):
        await pool.send("ann", job(f"a{number}", resources={"vcore": 9}))
    await pool.send("bob", job("b", queue="root.web"))
    seq = await pool.send("ann", {"type": "app.kill", "app": "a1"})

    async def names(**parameters):
        return [app["app"] for app in await pool.items("val", "/v1/apps", minSeq=seq, **parameters)]

    assert await names(user="bob") == await names(queue="Root.Web") == ["b"]
    assert await names(queue="root.ml", state=["Killed", "Failed"]) == ["a1"]
    assert await names(descending=True, limit=2) == ["b", "a4"]
    first = (await pool.get("val", "/v1/apps", limit=4, count=True)).json()
    rest = (await pool.get("val", "/v1/apps", limit=4, after=first["next"])).json()
    assert [app["app"] for app in first["items"] + rest["items"]] == await names()
    assert (first["total"], rest["next"]) == (6, None)
    assert "large enough" in first["items"][0]["waiting"]["work"]


async def test_any_name_can_be_found_and_killed(pool):
    for name in ("team/a/../b", "with space & 100%", "夜間 🌙\u2028?#", "'; DROP TABLE apps; --", "null", "é" * 253):
        seq = await pool.send("ann", job(name))
        assert [app["submission"] for app in await pool.items("ann", "/v1/apps", app=name, minSeq=seq)] == [seq]
        await pool.send("ann", {"type": "app.kill", "app": name})


async def test_bad_parameters_are_named(pool):
    cases = [
        ("/v1/apps?limit=0", "limit is '0'"),
        ("/v1/apps?limit=1001", "1000"),
        ("/v1/apps?limit=ten", "limit is 'ten'"),
        ("/v1/apps?limit=1&limit=2", "given 2 times"),
        ("/v1/apps?after=99999999999999999999999", "after"),
        ("/v1/apps?users=ann", "unknown parameter 'users'"),
        ("/v1/apps?state=Sleeping", "Sleeping"),
        ("/v1/apps?app=%00", "control characters"),
        ("/v1/asks", "needs the parameter submission"),
        ("/v1/logs?placement=-1", "placement"),
        ("/v1/answers?id=a&timeout=nan", "timeout"),
        ("/v1/app-states?after=soon", "after"),
    ]
    for path, cause in cases:
        response = await pool.http.get(pool.url + path, headers=pool.auth("ann"))
        assert (response.status_code, cause in response.json()["message"]) == (400, True), response.text
    assert problem(await pool.get("ann", "/v1/apps", queue="q" * 40_000)) == (413, "tooLarge")
    assert problem(await pool.get("ann", "/v1/inputs")) == (405, "wrongMethod")


async def test_output_comes_in_pieces_and_ends_with_the_member(pool):
    _, placement = await pool.running("ann", job("etl"))
    await pool.limit(log_bytes=4)

    async def piece(offset, **parameters):
        response = await pool.get("ann", "/v1/logs", placement=placement, offset=offset, **parameters)
        return response.content, response.headers["Muster-Next-Offset"], response.headers["Muster-Ended"]

    assert problem(await pool.get("ann", "/v1/logs", placement=placement)) == (503, "unavailable")
    pool.outputs.written[placement] = b"\xff\0<b>!"
    assert [await piece(0), await piece(4)] == [(b"\xff\0<b", "4", "false"), (b">!", "6", "false")]
    seq = await pool.send("ops", {"type": "node.remove", "node": "n1"})
    assert await piece(6, minSeq=seq) == (b"", "6", "true")
    pool.outputs.written.clear()
    assert problem(await pool.get("ann", "/v1/logs", placement=placement)) == (410, "gone")
    assert problem(await pool.get("ann", "/v1/logs", placement=999)) == (404, "notFound")
