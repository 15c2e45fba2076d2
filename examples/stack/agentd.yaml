# An agent that starts this project's stack and reports on it. It has succeeded only if the stack is really ready.
#
#   agentd dev daemon &    # Without it, the stack ends with the agent.
#   agentd -c examples/stack/agentd.yaml --intelligence https://HOST/v1 --model NAME
#
# To do the same by hand, run `agentd stack up` in this folder.
agent:
  instruction: |
    Start the API and the support tools, check that they are ready, and show any errors of the last five minutes.

    1. Call doctor. If canUp is false, stop and say why.
    2. Call up, with only the services that are needed.
    3. Call status until readiness.ready is true or there are failures. Between calls, sleep twice as long each time.
    4. For each failure, call logs for that service, with a tail of 50.
    5. Report the result, with the URLs from status.
  verify:
    server: stack
    tool: status
    expect: result.data.tilt.readiness != null && result.data.tilt.readiness.ready
    retries: 1

mcp:
  servers:
    - { name: stack, command: agentd, args: [stack, mcp] }
