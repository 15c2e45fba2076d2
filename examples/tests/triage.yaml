# agentd test -c examples/triage.yaml examples/tests/triage.yaml
payload: { text: I was charged twice. }
model:
  - refund
people:
  - { about: Refund this?, does: approve }
expect:
  - output: Refund approved.
