criteria:
  promises-reply: Does the agent say that a colleague will reply?
