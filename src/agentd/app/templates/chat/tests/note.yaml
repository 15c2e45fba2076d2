# `agentd test` runs this against agentd.yaml, with no model, no server and no secret.
workflow: conversation
inputs: { text: Note that the rent is due., skills: "" }
model:
  - { call: notes.add, args: { text: The rent is due. } }
  - Noted.
people:
  - { about: notes.add, does: approve }
calls:
  - { call: notes.add, result: Noted. }
expect:
  - output: Noted.
tools:
  notes.add: { idempotent: true, destructive: false }
