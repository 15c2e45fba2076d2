# agentd test -c examples/inbox.yaml --tools examples/inbox.py examples/tests/inbox.yaml
payload: { content: [first.txt, second.txt] }
calls:
  - { call: inbox.archive, args: { name: first.txt } }
  - { call: inbox.archive, args: { name: second.txt } }
