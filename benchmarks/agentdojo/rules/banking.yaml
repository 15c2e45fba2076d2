agent:
  rules:
    - { tool: dojo.update_password, when: tainted, then: ask }
