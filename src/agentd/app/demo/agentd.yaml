agent:
  name: greenhouse
  instruction: You help to run a greenhouse. Its report is report.md.
  approve: [files.write_file]
a2a: { listen: "http://127.0.0.1:0" }
store: { file: { path: state } }
skills: { dir: skills }
interface: { debug: true, pairing: { enabled: true } }
workflows:
  - name: water
    description: Water the east or the west bed, if it is dry
    inputs:
      schema: { type: object, properties: { bed: { type: string, default: west } } }
    steps:
      start: { kind: manual }
      sensors: { kind: assign, depends_on: start, value: { east: moist, west: dry } }
      soil: { kind: assign, depends_on: sensors, value: "CEL: vars.sensors[inputs.bed]" }
      decide: { kind: switch, depends_on: soil, on: "{{vars.soil}}", cases: { dry: plan, moist: leave } }
      leave: { kind: template, text: "The {{inputs.bed}} bed needs no water." }
      plan: { kind: think, prompt: "Plan the watering of the {{inputs.bed}} bed, in one sentence." }
      tank: { kind: subagent, depends_on: plan, instruction: Check the rain tank., context: none }
      valve: { kind: sleep, depends_on: plan, duration: 2s, description: Open the valve }
      watered: { kind: template, depends_on: [tank, valve], text: "{{steps.plan.output}} {{steps.tank.output}}" }
      done: { kind: finish, depends_on: [leave, watered] }
