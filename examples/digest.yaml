# A job with no model: it reshapes some CSV, and remembers how often it has run.
#
#   agentd -c examples/digest.yaml
store: { kind: file }
vars:
  harvest: |
    crop,kg
    tomato,412
    pepper,96
    basil,7
workflows:
  - name: digest
    steps:
      start: { kind: once }
      rows: { kind: parse, depends_on: start, format: csv, text: "{{config.harvest}}" }
      large: { kind: filter, depends_on: rows, over: "{{steps.rows.output}}", expr: int(item.kg) >= 50 }
      lines:
        kind: foreach
        depends_on: large
        over: "{{steps.large.output}}"
        body:
          steps:
            line: { kind: template, text: "{{item.crop}}: {{item.kg}} kg" }
      before: { kind: memory.get, depends_on: start, key: digests }
      number:
        kind: memory.set
        depends_on: before
        key: digests
        value: "CEL: steps.before.output.found ? steps.before.output.value + 1 : 1"
      done:
        kind: finish
        depends_on: [lines, number]
        output: { digest: "{{steps.number.output}}", crops: "{{steps.lines.output}}" }
