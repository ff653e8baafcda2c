# For npm's mcp-server-kubernetes.
#
# Reads pass, and what a second call can set back is previewed. The rest waits for a person, as does reading a Secret.
version: 1

scopedBy: [KUBECONFIG, KUBECONFIG_PATH, KUBECONFIG_YAML, KUBECONFIG_JSON, K8S_SERVER, K8S_CONTEXT, K8S_NAMESPACE]

rules:
  - tools: [self.kubectl_get, self.kubectl_describe]
    when: (args.resourceType + ',' + args.?name.orValue('')).matches(r'(?i)(^|,)\s*secrets?\s*[,./]')
    risk: read
    gate: approve
    reason: It reads a Secret.
  - tools: [self.kubectl_get, self.kubectl_describe, self.kubectl_logs, self.explain_resource, self.list_api_resources, self.ping]
    risk: read
  - tools: self.kubectl_context
    when: args.?operation.orValue('list') in ['list', 'get']
    risk: read
  - tools: self.kubectl_rollout
    when: args.?subCommand.orValue('status') in ['history', 'status']
    risk: read
  # Flags could name a file to write, or another server to send the credentials to.
  - tools: self.kubectl_generic
    when: >-
      args.command in ['top', 'version', 'api-versions', 'api-resources', 'explain', 'events']
      && size(args.?flags.orValue({})) == 0 && size(args.?args.orValue([])) == 0
    risk: read
  - tools: [self.kubectl_reconnect, self.stop_port_forward]
    risk: reversible
    gate: allow
  - tools: self.kubectl_rollout
    when: args.subCommand in ['pause', 'resume']
    risk: reversible
  - tools: self.node_management
    when: args.operation in ['cordon', 'uncordon']
    risk: reversible
  - tools: self.kubectl_scale
    when: args.replicas > 0 && args.?resourceType.orValue('deployment') in ['deployment', 'deployments', 'deploy']
    risk: reversible
  # Any other kind, and any manifest, can run a program, grant a right or cost money.
  - tools: self.kubectl_create
    when: args.?resourceType.orValue('') in ['namespace', 'configmap'] && !['manifest', 'filename', 'fromFile'].exists(key, key in args)
    risk: reversible
  - tools: self.port_forward
    risk: reversible
  - tools: self.kubectl_context
    risk: destructive
    reason: Later calls, even approved ones, would go to another cluster.
  - tools: [self.kubectl_*, self.*_helm_chart, self.node_management, self.exec_in_pod, self.cleanup]
    risk: destructive
