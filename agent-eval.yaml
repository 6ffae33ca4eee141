# An example suite for a refund-support agent. It needs no key, network or interpreter.

agent:
  # Put your own agent here. For example:
  #   command: python agent.py     the input on stdin, the answer on stdout (drop `format`)
  #   python: agent.py:run         a function that takes the input and returns the answer
  #   http: http://localhost:8000/chat
  command: agent-eval example-agent fixtures/shop.json
  format: json
  tracks: [fixtures/shop.json]

agents:
  # The same agent with a planted regression. Try: agent-eval run --agent v2
  v2:
    command: agent-eval example-agent fixtures/shop.json --v2
    format: json
    tracks: [fixtures/shop.json]

judge:
  # Verdicts that a real model gave on the example agent's answers. To judge your own agent, write:
  #   provider: openai
  #   model: gpt-4.1-2025-04-14
  replay: fixtures/verdicts.jsonl

# Added to every case.
checks:
  - no_repeated_calls: true
