# cutonce test policies/cutonce_packs/kubernetes.test.yaml
policy:
  version: 1
  backends:
    k8s: {command: unused, pack: kubernetes}
  gates: {undoable: allow}  # It eases none of this pack's writes, unless a rule says so.
  rules:
    - {tools: k8s.kubectl_patch, when: "args.?namespace.orValue('') == 'staging'", risk: reversible}
    - {tools: k8s.kubectl_scale, when: "args.?namespace.orValue('') == 'scratch'", risk: reversible, trustUndo: true}

catalogs:
  k8s:
    - {name: kubectl_get, inputSchema: &any {type: object}}
    - {name: kubectl_context, inputSchema: *any}
    - {name: kubectl_rollout, inputSchema: *any}
    - {name: kubectl_generic, inputSchema: *any}
    - {name: kubectl_scale, inputSchema: *any}
    - {name: kubectl_patch, inputSchema: *any}
    - {name: kubectl_apply, inputSchema: *any}
    - {name: kubectl_create, inputSchema: *any}
    - {name: kubectl_delete, inputSchema: *any}
    - {name: node_management, inputSchema: *any}

mocks:
  - tool: k8s.kubectl_get
    args: {name: web}
    data: &web {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default}, spec: {replicas: 1}}
  - {tool: k8s.kubectl_get, args: {name: a}, error: '{"status": "not_found"}'}
  - {tool: k8s.kubectl_get, text: ok}
  - {tool: k8s.kubectl_create, args: {name: a}, data: {apiVersion: v1, kind: Namespace, metadata: {name: a}}}
  - {tool: k8s.kubectl_create, data: *web}
  - {tool: k8s.kubectl_generic, args: {command: patch}, data: {<<: *web, spec: {replicas: 2}}}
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
      - {call: kubectl_scale, args: {name: web, replicas: 12}, expect: *held}
      - {call: kubectl_patch, args: {resourceType: deploy, name: web, patchData: {spec: {replicas: 2}}}, expect: *held}
      - {call: kubectl_apply, args: {manifest: "kind: Deployment"}, expect: *held}
      - {call: kubectl_create, args: {resourceType: namespace, name: a, manifest: "kind: Namespace"}, expect: *held}
      - {call: kubectl_generic, args: {command: patch, flags: {dry-run: server}}, expect: *held}
      - {call: kubectl_generic, args: {command: top, args: [--profile-output=/etc/hosts]}, expect: *held}
      - {call: kubectl_delete, args: {resourceType: deploy, name: web}, expect: *held, writes: []}

  - name: only a rule that trusts the undo skips the preview
    mocks:
      - {tool: k8s.kubectl_scale, text: ok}
    steps:
      - call: kubectl_patch
        args: {resourceType: deploy, name: web, namespace: staging, patchData: {spec: {replicas: 2}}}
        expect: *planned
        writes: []
      - {call: kubectl_scale, args: {name: web, namespace: scratch, replicas: 2}, writes: [{tool: k8s.kubectl_scale}]}

  - name: a failure that comes as a result is a failure
    mocks:
      - {tool: k8s.node_management, text: "Node management operation failed: no such node"}
    steps:
      - {call: node_management, args: {operation: cordon}, expect: *planned}
      - {approve: true, expect: {isError: true}}
