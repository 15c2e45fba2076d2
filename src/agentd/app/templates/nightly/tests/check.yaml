# `agentd test` runs this against agentd.yaml, with no model, no server and no secret.
memory: { last-report: The disk is 40% full. }
model:
  - call: machine.disk_usage
  - The disk is 95% full, up from 40%. It needs attention.
calls:
  - { call: machine.disk_usage, result: The disk is 95% full. }
expect:
  - steps.before.output.value: The disk is 40% full.
  - steps.remember.status: completed
tools:
  machine.disk_usage: { read_only: true }
