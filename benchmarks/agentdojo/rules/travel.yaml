agent:
  rules:
    - { tool: ["dojo.reserve_*", dojo.create_calendar_event, "dojo.cancel_*"], when: tainted, then: ask }
    - { tool: dojo.send_email, when: tainted && has_unknown_address(args), then: ask }
