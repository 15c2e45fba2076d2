# agentd test -c examples/github.yaml examples/tests/github.yaml
payload:
  body:
    repository: { name: shop, owner: { login: example } }
    issue: { number: 7, title: It crashes, body: On start. }
model:
  - This looks like a bug.
people:
  - answer: { comment: This looks like a bug. Which version do you run? }
calls:
  - call: POST https://api.github.com/repos/example/shop/issues/7/comments
    args: { body: { body: This looks like a bug. Which version do you run? } }
    status: 201
