"""The supervisor that `agentd.run` starts. Its stdin brings the order, and is then its lifeline.

Its one argument is the descriptor of a socket to its host.
"""

import gc
import os
import socket
import sys


def main() -> int:
    gc.disable()
    import msgspec

    from agentd.app.launch import launch
    from agentd.app.library.channel import Order
    from agentd.app.library.orders import load_order
    from agentd.app.library.remote_host import RemoteHost
    from agentd.app.library.results import Result
    from agentd.base.errors import ConfigError
    from agentd.base.values import parse_json
    from agentd.runtime.lifecycle import Ending

    host: RemoteHost | None = None

    def deliver(ended: Ending, run_id: str, code: int) -> None:
        result = Result(
            status=ended.status,
            output=ended.output,
            usage=ended.usage,
            error=ended.error or None,
            exit_code=code,
            run_id=run_id,
            requests=host.open_requests if host else [],
        )
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
        sys.stdout.buffer.flush()

    end = socket.socket(fileno=int(sys.argv[1]))
    end.set_inheritable(False)
    line, lifeline = sys.stdin.buffer.readline(), os.dup(0)
    if not line.endswith(b"\n") or _is_cut(lifeline):
        return 1  # The host is gone already, or has given up.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        order = msgspec.convert(parse_json(line), Order)
        loaded = load_order(order)
    except (ConfigError, ValueError) as error:
        deliver(Ending("invalid_config", str(error)), "", 2)
        return 2
    if not loaded.settings.engine.is_fleet:
        host = RemoteHost(order, end)
    return launch(loaded, deliver, lifeline=lifeline, host=host)


def _is_cut(lifeline: int) -> bool:
    """Whether anything has come after the order. It may be in stdin's buffer, where no poll would find it."""
    os.set_blocking(lifeline, False)
    return bool(sys.stdin.buffer.read(1))


if __name__ == "__main__":
    os._exit(main())
