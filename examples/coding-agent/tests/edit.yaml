# agentd test -c examples/coding-agent/agentd.yaml examples/coding-agent/tests
model:
  - { call: fs.write_file, args: { path: prices.py, content: "..." } }
  - The discount was not subtracted.
people:
  - { about: fs.write_file, does: approve }
calls:
  - { call: fs.write_file, result: Wrote prices.py. }
  - { call: dev.run, result: { exit_code: 0 } }
