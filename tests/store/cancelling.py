import asyncio


async def cancel_after(turns, work):
    """Cancel `work` after that many turns of the event loop, and give its task once it has ended."""
    task = asyncio.create_task(work)
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    return task
