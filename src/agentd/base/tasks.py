"""What asyncio does not say directly about a task."""

import asyncio


def is_cancelling() -> bool:
    """Whether this task was cancelled. What it caught cannot tell: that may be another's cancellation, or hide one."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
