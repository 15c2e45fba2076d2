# agentd test -c examples/fleet.yaml examples/tests/fleet.yaml
workflow: count
memory: { ticks: 41 }
expect:
  - output: 42
