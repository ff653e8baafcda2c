# A start for your own policy. Until you add `rules`, risks are guessed, and what looks destructive needs approval.
version: 1

backends:
  tools:
    url: ${BACKEND_URL}

server:
  # Behind an ingress, set `url` to the public address as well.
  allowedHosts: [cutonce, cutonce.cutonce, cutonce.cutonce.svc, cutonce.cutonce.svc.cluster.local]
  shutdownWait: 25s

auth:
  agents:
    agent: {key: "${AGENT_KEY}"}
  approvers:
    approver: {key: "${APPROVER_KEY}"}
