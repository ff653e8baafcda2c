# KUBECONFIG=... cutonce verify policies/verify/kubernetes.verify.yaml
#
# Use a scratch cluster, on which this has run:
#   kubectl create deployment web --image=web:1
#   kubectl create configmap flags --from-literal=a=1
policy:
  version: 1
  backends:
    k8s:
      command: mcp-server-kubernetes
      env: {KUBECONFIG: "${KUBECONFIG}"}
      pack: kubernetes

# An object that is made again has a new uid and creation time.
ignore: [metadata.resourceVersion, metadata.generation, metadata.uid, metadata.creationTimestamp]

calls:
  - tool: kubectl_scale
    args: {name: web, replicas: 3}
  - tool: kubectl_patch
    args: {resourceType: configmap, name: flags, patchData: {data: {a: null, b: "2"}, metadata: {labels: {new: "yes"}}}}
  - tool: kubectl_apply
    args:
      manifest: |
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: web, image: "web:2", env: [{name: MODE, value: fast}]}]}
  - tool: kubectl_create
    args: {resourceType: configmap, name: extra, fromLiteral: [a=1]}
  - tool: kubectl_delete
    args: {resourceType: configmap, name: flags}
