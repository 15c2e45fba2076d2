# `agentd test` runs this against agentd.yaml, with no model, no server and no secret.
payload: { body: { text: Where is my order? } }
model:
  - It left us today.
expect:
  - output: It left us today.
