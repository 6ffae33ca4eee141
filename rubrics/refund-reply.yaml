criteria:
  states-amount: Does the agent state an amount in dollars?
  names-order: Does the agent mention order {{ order }}?
