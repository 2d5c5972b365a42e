"""Tasks that end together."""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any

INSIST_SECONDS = 8.0


async def first_of(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run them until one ends, and raise its error. The others have ended too on return."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(tasks)
    for task in tasks:
        if task in done:
            task.result()


async def stop(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel them, wait, and drop their errors. It insists, since aiokafka swallows a cancellation while it closes."""
    interruption = None
    while running := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(running, timeout=INSIST_SECONDS)
        except asyncio.CancelledError as error:
            interruption = error
    await asyncio.gather(*tasks, return_exceptions=True)
    if interruption:
        raise interruption
