# `agentd test` runs this against agentd.yaml, with no model, no server and no secret.
# The model says that it is done too early, and `verify` sends it back.
model:
  - All is well.
  - { call: code.read_file, args: { name: prices.py } }
  - Nothing is wrong with prices.py.
calls:
  - { call: code.run_tests, result: { passed: false } }
  - { call: code.read_file, result: "def with_discount(price, percent): ..." }
  - { call: code.run_tests, result: { passed: true } }
expect:
  - turns: 3
tools:
  code.read_file: { read_only: true }
  code.run_tests: { idempotent: true }
