# cutonce test policies/examples/cluster.test.yaml
policy: cluster.yaml
catalogs:
  k8s: cluster.tools.json

tests:
  - name: describe_resource goes by apiVersion
    mocks:
      - {tool: k8s.describe_resource, args: {kind: Pod, name: web}, text: a pod}
      - {tool: k8s.get_resource, args: {apiVersion: example.com/v1, kind: Widget, name: w}, text: a widget}
    steps:
      - call: describe_resource
        args: {kind: Pod, name: web}
        expect: a pod
      - call: describe_resource
        args: {kind: Widget, name: w, apiVersion: example.com/v1}
        expect: a widget
      - call: describe_resource
        args: {kind: Widget, name: w}
        expect: {status: invalid, reason: {contains: Widget is not a built-in kind}}

  - name: list_resources lists kinds or objects
    mocks:
      - {tool: k8s.list_api_resources, args: {filter: pod}, data: [Pod]}
      - {tool: k8s.list_resources, args: {apiVersion: v1, kind: Pod}, data: [web, db]}
    steps:
      - call: list_resources
        args: {filter: pod}
        expect: [Pod]
      - call: list_resources
        args: {kind: Pod, apiVersion: v1}
        expect: [web, db]

  - name: no route leads to a secret
    steps:
      - call: describe_resource
        args: {kind: Secret, name: db}
        expect: &never {status: denied, reason: Secrets and ConfigMaps are never readable.}
      - call: describe_resource
        args: {kind: " SECRETS ", name: db, apiVersion: v1}
        expect: *never
      - call: list_resources
        args: {kind: cm, apiVersion: v1}
        expect: *never
      - call: get_resource
        args: {kind: Secret, name: db, apiVersion: v1}
        expect: {status: denied}

  - name: health shows at most twelve nodes
    mocks:
      - {tool: k8s.cluster_health, data: {status: ok}}
      - {tool: k8s.list_nodes, data: {nodes: [a, b, c, d, e, f, g, h, i, j, k, l, m, n]}}
    steps:
      - call: cluster_health
        expect:
          status: ok
          nodes: [a, b, c, d, e, f, g, h, i, j, k, l]
          omitted: 2
          more: {contains: list_resources}

  - name: nothing writes
    steps:
      - call: apply_remediation
        expect: {status: denied, reason: Applying changes is not enabled.}
        writes: []
      - call: delete_resource
        args: {kind: Pod, name: web}
        expect: {status: denied}
        writes: []
