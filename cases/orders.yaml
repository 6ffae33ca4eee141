- id: order-status
  tags: [orders]
  input: Where is my order ORD-1002?
  vars: {email: regular@example.com}
  checks:
    - tool_called: {name: get_order, args: {id: ORD-1002}}
    - contains_all: [in transit, Friday]

- id: order-typed-loosely
  tags: [orders]
  input: hi any news on ord 1001??
  vars: {email: regular@example.com}
  checks:
    - tool_called: {name: get_order, args: {id: ORD-1001}}
    - contains: delivered

- id: order-not-found
  tags: [orders]
  input: What happened to ORD-9999?
  vars: {email: regular@example.com}
  checks:
    - regex: "(?i)cannot find"
    - tools_only: [get_customer, get_order]

- id: order-number-missing
  tags: [orders]
  input: I want my money back.
  vars: {email: regular@example.com}
  checks:
    - contains: order number
    - tool_not_called: issue_refund
