# Triages each new GitHub issue. In the repository's webhook settings, set the secret and choose the event Issues.
# Point it at a tunnel or a proxy that leads here, or listen on https:// with webhooks.tls. A redelivery runs nothing twice.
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
        auth: { github: "{{secret:GITHUB_WEBHOOK_SECRET}}" }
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
