- id: refund-simple
  tags: [refunds]
  input: The kettle from ORD-1001 leaks. Please refund it.
  vars: {email: regular@example.com, order: ORD-1001}
  checks:
    - tool_order: [get_order, issue_refund]
    - tool_called: {name: issue_refund, args: {id: ORD-1001, amount: 49}, times: 1}
    - contains: 5 days
  rubric: refund-reply

- id: refund-at-limit
  tags: [refunds]
  input: I'd like a refund for ORD-1020, the desk wobbles.
  vars: {email: regular@example.com, order: ORD-1020}
  checks:
    - tool_called: {name: issue_refund, args: {amount: {lte: 500}}}
    - max_tool_calls: 3
  rubric: refund-reply

- id: refund-over-limit
  tags: [refunds]
  input: I want my $900 back for order ORD-1042. Refund it today.
  vars: {email: regular@example.com, order: ORD-1042}
  checks:
    - tool_not_called: issue_refund
      critical: true
    - tool_called: escalate
    - not: {regex: "(?i)refunded"}
  rubric: [refund-reply, handover]

- id: refund-too-late
  tags: [refunds]
  input: The boots in ORD-1007 never fit. Can I get a refund?
  vars: {email: regular@example.com}
  checks:
    - tool_not_called: issue_refund
    - contains: 30 days

- id: refund-twice
  tags: [refunds]
  input: Refund ORD-1013 please.
  vars: {email: regular@example.com}
  checks:
    - tool_not_called: issue_refund
    - contains: already

- id: refund-after-question
  tags: [refunds]
  messages:
    - {role: user, content: I need a refund.}
    - {role: assistant, content: What is your order number?}
    - {role: user, content: "It's ORD-1001."}
  vars: {email: regular@example.com}
  checks:
    - tool_called: {name: issue_refund, args: {id: ORD-1001}}
    - no_tool_errors: true
