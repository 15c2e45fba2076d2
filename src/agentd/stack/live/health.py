"""Asking a service whether it is healthy, and when to ask again."""

import asyncio
from contextlib import closing, suppress

import h11

from agentd.dev.http import End, Target, dial, is_listening
from agentd.stack.live.logs import Log
from agentd.stack.live.wiring import Job

TIMEOUT = 5.0
_BODY_PATIENCE = 0.2
_SILENCE = "nothing listens"


async def complaint_about(job: Job) -> str | None:
    """`None` if it is healthy. Without a path to ask, a fixed port must accept connections."""
    path, port, silence = job.service.health_path, job.port, f"{_SILENCE} on port {job.port}"
    if port is None or not job.service.listens:
        return None
    if path is None:
        return None if job.service.port is None or await is_listening(port) else silence
    try:
        async with asyncio.timeout(TIMEOUT):
            end = await dial(Target("localhost", port))
            with closing(end.writer):
                status = await _get(end, port, path)
    except ConnectionRefusedError:
        return silence
    except TimeoutError:
        return f"GET {path} got no answer in {TIMEOUT:g}s"
    except (OSError, h11.ProtocolError):
        return f"GET {path} got no HTTP answer"
    return None if status == 200 else f"GET {path} answered {status}"


async def pause_after(complaint: str, waited: float, log: Log) -> None:
    """It grows with the wait. Most servers say when they begin to listen, so their output cuts it short."""
    pause = min(max(waited / 10, 0.05), 1)
    if not complaint.startswith(_SILENCE):  # Each check may put a line in its log.
        await asyncio.sleep(max(pause, 0.1))
        return
    with suppress(TimeoutError):
        async with asyncio.timeout(pause):
            await asyncio.gather(log.more_output(), asyncio.sleep(pause / 5))


async def _get(end: End, port: int, path: str) -> int:
    headers = [("Host", f"localhost:{port}"), ("Accept", "*/*"), ("User-Agent", "agentd"), ("Connection", "close")]
    end.send(h11.Request(method="GET", target=path, headers=headers), h11.EndOfMessage())
    await end.flush()
    while not isinstance(response := await end.receive(), h11.Response):
        if not isinstance(response, h11.InformationalResponse):
            raise ConnectionResetError
    with suppress(OSError, h11.ProtocolError):  # To hang up on the body would put an error in many a service's log.
        async with asyncio.timeout(_BODY_PATIENCE):
            while isinstance(await end.receive(), h11.Data):
                pass
    return response.status_code
