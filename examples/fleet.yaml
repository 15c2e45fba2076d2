# One replica of a fleet. `make fleet` starts three, with Temporal, PostgreSQL and a load balancer.
agent:
  name: shop
  instruction: You help the staff of a shop. Be brief.
engine: { kind: temporal }
store:
  postgres: { url: "{{secret:DATABASE_URL}}" }
intelligence:
  endpoints: scripted:fleet_model.py # So that it needs no key. Name your own model here.

a2a:
  listen: http://127.0.0.1:8420
  bearer: "{{secret:OPERATOR_TOKEN}}"
webhooks:
  listen: http://127.0.0.1:8421
interface:
  enabled: true
  public_url: http://127.0.0.1:8420

workflows:
  - name: refund
    steps:
      hook: { kind: webhook, path: /hooks/refund, auth: { bearer: "{{secret:OPERATOR_TOKEN}}" } }
      ask: { kind: human, depends_on: hook, question: "Refund order {{steps.hook.output.body.order}}?" }
      write:
        kind: agent
        depends_on: ask
        instruction: Tell the customer that order {{steps.hook.output.body.order}} is refunded.
      done: { kind: finish, depends_on: write, output: "{{steps.write.output}}" }

  # It fires once for the fleet, and the replicas share its memory.
  - name: count
    steps:
      tick: { kind: schedule, every: 30s }
      seen: { kind: memory.get, depends_on: tick, key: ticks }
      add:
        kind: memory.set
        depends_on: seen
        key: ticks
        value: "CEL: steps.seen.output.found ? steps.seen.output.value + 1 : 1"
      done: { kind: finish, depends_on: add }
    concurrency: { max_runs: 1 }
