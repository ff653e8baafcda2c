"""What is told of a call: the agent's answer, the audit trail and the notices to people."""
