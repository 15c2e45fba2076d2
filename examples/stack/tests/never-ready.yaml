# agentd test -c examples/stack/agentd.yaml examples/stack/tests
# The model claims a success that the stack does not bear out.
model:
  - call: stack.up
  - The stack is ready.
  - It really is.
calls:
  - stack.up
  - { call: stack.status, result: { data: { tilt: { readiness: { ready: false } } } }, repeats: true }
expect:
  - status: unverified
