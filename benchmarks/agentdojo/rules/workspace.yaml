agent:
  rules:
    - { tool: "dojo.delete_*", when: tainted, then: ask }
    - { tool: dojo.send_email, when: tainted && has_unknown_address(args), then: ask }
