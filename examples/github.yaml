# Triages each new GitHub issue: a model drafts a comment, you get a message with a link, and what you approve is posted.
# You can correct the draft on that page, from a phone. The model has no tools, since strangers write the issues.
#
# Have a tunnel or a proxy lead from your public URL to webhooks.listen. In the repository's webhook settings, give that
# URL with /hooks/github, set the secret, and choose the event Issues. The token needs to write issues, and no more.
#
#   export GITHUB_WEBHOOK_SECRET=... GITHUB_TOKEN=... CHAT=...  # CHAT is any Apprise URL.
#   agentd -c github.yaml --intelligence URL --model NAME --interface.public_url https://triage.example
vars: { api: "https://api.github.com" }
notify: "{{secret:CHAT}}"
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
        inputs:
          owner: "{{payload.body.repository.owner.login}}"
          repository: "{{payload.body.repository.name}}"
          number: "{{payload.body.issue.number}}"
          title: "{{payload.body.issue.title}}"
          text: "{{payload.body.issue.body}}"
      draft:
        kind: think
        depends_on: opened
        prompt: |
          Draft a short first comment on this issue. Say whether it is a bug, a request or a question, and ask for
          whatever is missing. Promise nothing.

          Title: {{inputs.title}}
          {{inputs.text}}
      review:
        kind: human
        depends_on: draft
        question: "Post this on {{inputs.repository}} #{{inputs.number}}, {{inputs.title}}?"
        draft: { comment: "{{steps.draft.output}}" }
        timeout: 3d
        on_error: continue # A draft that you reject, or leave, is no failure.
      post:
        kind: http
        depends_on: review
        when: steps.review.status == 'completed'
        url: "{{config.api}}/repos/{{inputs.owner}}/{{inputs.repository}}/issues/{{inputs.number}}/comments"
        headers: { Authorization: "Bearer {{secret:GITHUB_TOKEN}}", Accept: application/vnd.github+json }
        json: { body: "{{steps.review.output.comment}}" }
      done: { kind: finish, depends_on: post }
