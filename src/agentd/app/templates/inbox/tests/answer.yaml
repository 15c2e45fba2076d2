# `agentd test` runs this against agentd.yaml, with no model, no server and no secret.
payload: { content: [first.txt] }
model:
  - call: inbox.waiting
  - { call: inbox.file_reply, args: { name: first.txt, reply: It left us today. } }
  - I drafted one reply.
calls:
  - { call: inbox.waiting, result: { first.txt: Where is my order? } }
  - { call: inbox.file_reply, result: Filed first.txt in done/. }
expect:
  - output: I drafted one reply.
tools:
  inbox.waiting: { read_only: true }
  inbox.file_reply: { idempotent: true, destructive: false }
