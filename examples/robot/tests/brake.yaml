# agentd test -c examples/robot/robot.yaml examples/robot/tests
workflow: reflex
payload: { window: [{ cm: 120 }, { cm: 80 }, { cm: 45 }] }
calls: [motors.stop]
expect:
  - turns: 0
