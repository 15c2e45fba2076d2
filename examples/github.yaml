# Triages each new GitHub issue. In the repository's webhook settings, choose the content type application/json and set
# the secret. Point it at a tunnel or a proxy that leads here, or listen on https:// with webhooks.tls.
#
#   GITHUB_WEBHOOK_SECRET=... agentd -c github.yaml --intelligence URL --model NAME
webhooks:
  listen: http://127.0.0.1:8421

workflows:
  - name: triage-issue
    steps:
      opened:
        kind: webhook
        path: /hooks/github
        auth:
          hmac: { secret: "{{secret:GITHUB_WEBHOOK_SECRET}}", header: X-Hub-Signature-256, prefix: sha256= }
        filter: headers['x-github-event'] == 'issues' && body.action == 'opened'
        inputs: { number: "{{payload.body.issue.number}}", title: "{{payload.body.issue.title}}" }
      label:
        kind: classify
        depends_on: opened
        input: "{{inputs.title}}"
        classes: [bug, feature, question]
      done:
        kind: finish
        depends_on: label
        output: { number: "{{inputs.number}}", label: "{{steps.label.output}}" }
