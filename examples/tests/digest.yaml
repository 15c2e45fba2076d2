# agentd test -c examples/digest.yaml examples/tests/digest.yaml
memory: { digests: 4 }
expect:
  - output: { digest: 5, crops: ["tomato: 412 kg", "pepper: 96 kg"] }
