# A daemon that sorts messages with a model, and has a person approve each refund.
#
#   agentd -c examples/triage.yaml --intelligence URL &
#   agentd runs signal message --payload '{"text": "I was charged twice."}' -c examples/triage.yaml
#   agentd runs pending -c examples/triage.yaml
workflows:
  - name: triage
    inputs:
      schema: { type: object, required: [text], properties: { text: { type: string } } }
    steps:
      message: { kind: signal, name: message, inputs: { text: "{{payload.text}}" } }
      sort:
        kind: classify
        depends_on: message
        input: "{{inputs.text}}"
        classes: { refund: The sender wants money back., other: Anything else. }
      branch: { kind: switch, depends_on: sort, on: "{{steps.sort.output}}", cases: { refund: ask }, default: reply }
      ask: { kind: human, question: "Refund this? {{inputs.text}}", timeout: 2d }
      refunded: { kind: finish, depends_on: ask, output: Refund approved. }
      reply: { kind: think, prompt: "Draft a short, polite reply to this message: {{inputs.text}}" }
      replied: { kind: finish, depends_on: reply }
