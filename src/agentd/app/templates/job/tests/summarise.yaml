# `agentd test` runs this against agentd.yaml, with no model, no server and no secret.
model:
  - { call: files.read_file, args: { name: report.md } }
  - { call: files.save_summary, args: { text: "- Sales rose." } }
  - Saved the summary.
calls:
  - { call: files.read_file, result: Sales rose by a tenth in March. }
  - { call: files.save_summary, result: Saved. }
expect:
  - output: Saved the summary.
  - size(asked) == 0
tools:
  files.read_file: { read_only: true }
  files.save_summary: { idempotent: true, destructive: false }
