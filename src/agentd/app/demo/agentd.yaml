agent:
  name: greenhouse
  instruction: You help to run a greenhouse. Its report is report.md.
  approve: [files.write_file]
a2a: { listen: "http://127.0.0.1:0" }
store: { file: { path: state } }
skills: { dir: skills }
interface: { debug: true, pairing: { enabled: true } }
intelligence:
  budget: { windows: [{ per: day, tokens: 200000 }] }
workflows:
  # These three start by themselves, and call no model. They give the Overview something to show.
  - name: soil
    description: Read the soil's sensors
    steps:
      warm_up: { kind: loop, interval: 50ms, max_iterations: 20 }
      timer: { kind: schedule, every: 20s }
      done: { kind: finish, depends_on: [warm_up, timer], output: { east: moist, west: dry } }
  - name: vents
    description: Check the roof vents
    steps:
      first: { kind: once }
      timer: { kind: schedule, every: 1h }
      read: { kind: assign, depends_on: [first, timer], value: { north: closed, south: stuck half open } }
      check:
        kind: assert
        depends_on: read
        condition: vars.read.south == "closed"
        message: The south vent is {{vars.read.south}}.
      done: { kind: finish, depends_on: check }
  - name: supplies
    description: Order what is running out
    steps:
      first: { kind: once }
      ask: { kind: human, depends_on: first, question: "Order 40 m of drip line for the west beds?" }
      done: { kind: finish, depends_on: ask }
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
