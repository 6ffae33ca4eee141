- id: refund
  input: Refund ORD-1.
  vars: {order: ORD-1}
  checks:
    - tool_called: {name: issue_refund, args: {id: ORD-1}}
    - {tool_not_called: delete_order, critical: true}
  rubric: {names-order: "Does the reply name order {{ order }}?"}
- id: status
  input: Where is ORD-2?
  min_pass_rate: 0.3
  checks: [contains: shipped]
