# A robot's whole userland: two drivers, a reflex that needs no model, and a planner that does.
#
#   agentd -c examples/robot/robot.yaml     as an ordinary process
#   make boot                               as the init of a machine, in QEMU
agent: { name: robot }

intelligence:
  endpoints: http://127.0.0.1:8080/v1 # A model on board. The reflex works without it.

mcp:
  connect_timeout: 10m # Enough for a slow board, or an emulated one.
  servers:
    - name: sensors
      command: agentd
      args: [serve, mcp, sensors.py, --transport, http, --port, "7001"]
      endpoint: http://127.0.0.1:7001/mcp
    - name: motors
      command: agentd
      args: [serve, mcp, motors.py, --transport, http, --port, "7002"]
      endpoint: http://127.0.0.1:7002/mcp
      tags: { "*": egress } # Moving is a robot's way of acting on the world.

security:
  workflows: { immutable: true }

store:
  retention: 1h # Each reading is a run.
  file: { min_free: 16MB }

workflows:
  - name: reflex
    priority: high
    concurrency: { max_runs: 1 }
    steps:
      range: { kind: subscribe, server: sensors, uri: "sensor://range", window: { samples: 3 }, debounce_ms: 0 }
      way:
        kind: switch
        depends_on: range
        on: "CEL: steps.range.output.window.exists(reading, reading.cm < 50) ? 'blocked' : 'clear'"
        cases: { blocked: brake, clear: carry_on }
      brake: { kind: mcp.tool, depends_on: way, server: motors, tool: stop }
      carry_on: { kind: noop, depends_on: way }
      done: { kind: finish, depends_on: [brake, carry_on] }

  - name: planner
    priority: low
    steps:
      again: { kind: loop, interval: 1m, backoff: 1m }
      plan:
        kind: agent
        depends_on: again
        instruction: Read sensor://range. If the way is clear, drive to the dock.
        limits: { steps: 10, deadline: 2m }
      done: { kind: finish, depends_on: plan }

# Only `agentd --init` acts on this.
init:
  hostname: robot
  modules: [button, evdev, watchdog, i6300esb] # QEMU's power button and watchdog.
  watchdog:
    timeout: 10m # An emulated board can be busy for minutes as it starts. Shorten it for a real one.
    require: { workflow: reflex, last: 3 }
