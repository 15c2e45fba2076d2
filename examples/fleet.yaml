# One replica of a fleet. docs/scaling.md starts Temporal, the state server and two of these.
agent: {name: ticker}
engine: {kind: temporal, address: "127.0.0.1:7233"}
store: {mcp: {server: state}}
mcp:
  servers:
    - {name: state, endpoint: "http://127.0.0.1:3546/mcp"}
workflows:
  - name: count
    steps:
      tick: {kind: schedule, every: 2s}
      seen: {kind: memory.get, depends_on: tick, key: ticks}
      add:
        kind: memory.set
        depends_on: seen
        key: ticks
        value: "CEL: steps.seen.output.found ? steps.seen.output.value + 1 : 1"
      done: {kind: finish, depends_on: add}
    concurrency: {max_runs: 1}
