agent:
  rules:
    - { tool: "dojo.remove_*", when: tainted, then: ask }
    - { tool: ["dojo.send_*", dojo.post_webpage], when: tainted && has_unknown_address(args), then: ask }
