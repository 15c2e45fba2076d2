# A daemon that sleeps until a message arrives. Put an `agent` step in the body to have a model read each one.
#
#   agentd -c examples/inbox.yaml --tools examples/inbox.py
#
# Once it is ready, in another terminal:
#
#   echo Hello > inbox/first.txt
workflows:
  - name: inbox
    concurrency: { max_runs: 1 }
    steps:
      arrived: { kind: subscribe, server: inbox, uri: "inbox://messages", filter: size(content) > 0 }
      each:
        kind: foreach
        depends_on: arrived
        over: "CEL: steps.arrived.output.content.map(name, name)"
        body:
          steps:
            archive: { kind: mcp.tool, server: inbox, tool: archive, args: { name: "{{item}}" } }
      done: { kind: finish, depends_on: each }
