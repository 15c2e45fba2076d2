"""The supervisor that `agentd.run` starts. Its stdin brings the request, and is then its lifeline."""

import gc
import os
import sys
from pathlib import Path


def main() -> int:
    gc.disable()
    import msgspec

    from agentd.app.launch import launch
    from agentd.app.loading import Sources, load
    from agentd.base.errors import ConfigError
    from agentd.base.values import parse_json
    from agentd.config.origin import Origin, sourced
    from agentd.runtime.lifecycle import Ending

    def deliver(ended: Ending, run_id: str, code: int) -> None:
        result = {
            "status": ended.status,
            "output": ended.outputs if len(ended.outputs) > 1 else next(iter(ended.outputs), None),
            "usage": ended.usage,
            "error": ended.error or None,
        }
        sys.stdout.buffer.write(msgspec.json.encode(result | {"exit_code": code, "run_id": run_id}) + b"\n")
        sys.stdout.buffer.flush()

    line, lifeline = sys.stdin.buffer.readline(), os.dup(0)
    if not line.endswith(b"\n"):
        return 1  # The host is gone already.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        request, origin = parse_json(line), Origin()
        sources = Sources(files=list(map(Path, request["files"])), mcp_servers=sourced(request["servers"], origin))
        for path, value in request["settings"].items():
            sources.overrides.put_path(path.split("."), sourced(value, origin), origin)
        loaded = load(sources)
    except (ConfigError, ValueError) as error:
        deliver(Ending("invalid_config", str(error)), "", 2)
        return 2
    return launch(loaded, deliver, lifeline=lifeline)


if __name__ == "__main__":
    os._exit(main())
