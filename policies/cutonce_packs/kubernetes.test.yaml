# cutonce test policies/cutonce_packs/kubernetes.test.yaml
policy:
  version: 1
  backends:
    k8s: {command: unused, pack: kubernetes}

catalogs:
  k8s:
    - {name: kubectl_get, inputSchema: &any {type: object}}
    - {name: kubectl_context, inputSchema: *any}
    - {name: kubectl_rollout, inputSchema: *any}
    - {name: kubectl_generic, inputSchema: *any}
    - {name: kubectl_scale, inputSchema: *any}
    - {name: kubectl_create, inputSchema: *any}
    - {name: kubectl_delete, inputSchema: *any}
    - {name: node_management, inputSchema: *any}

mocks:
  - {tool: k8s.kubectl_get, text: ok}
  - {tool: k8s.kubectl_context, text: ok}
  - {tool: k8s.kubectl_rollout, text: ok}
  - {tool: k8s.kubectl_generic, text: ok}

tests:
  - name: reads pass, whichever tool carries them
    steps:
      - {call: kubectl_get, args: {resourceType: pods, name: secret-agent}, expect: &passed {status: passed}}
      - {call: kubectl_context, args: {operation: list}, expect: *passed}
      - {call: kubectl_rollout, args: {subCommand: history}, expect: *passed}
      - {call: kubectl_generic, args: {command: top, resourceType: pods}, expect: *passed}

  - name: a Secret waits for a person
    steps:
      - {call: kubectl_get, args: {resourceType: Secret}, expect: &held {status: needs_approval}}
      - {call: kubectl_get, args: {resourceType: "pods,secrets.v1."}, expect: *held}
      - {call: kubectl_get, args: {resourceType: pod/a, name: secret/b}, expect: *held}

  - name: what can be set back is previewed
    steps:
      - {call: kubectl_scale, args: {name: web, replicas: 3}, expect: &planned {status: planned}}
      - {call: kubectl_rollout, args: {subCommand: pause}, expect: *planned}
      - {call: node_management, args: {operation: cordon}, expect: *planned}
      - {call: kubectl_create, args: {resourceType: namespace, name: a}, expect: *planned, writes: []}

  - name: the rest waits
    steps:
      - {call: kubectl_scale, args: {name: web, replicas: 0}, expect: *held}
      - {call: kubectl_rollout, args: {subCommand: undo}, expect: *held}
      - {call: node_management, args: {operation: drain}, expect: *held}
      - {call: kubectl_context, args: {operation: set, name: production}, expect: *held}
      - {call: kubectl_create, args: {resourceType: namespace, manifest: "kind: Job"}, expect: *held}
      - {call: kubectl_generic, args: {command: top, args: [--profile-output=/etc/hosts]}, expect: *held}
      - {call: kubectl_delete, args: {resourceType: pod, name: web}, expect: *held, writes: []}
