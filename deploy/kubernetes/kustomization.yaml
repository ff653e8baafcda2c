# Needs the Secret `cutonce` and an image that the cluster can pull. See docs/operating.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cutonce
resources: [namespace.yaml, deployment.yaml, services.yaml]
images:
  - {name: cutonce, newName: cutonce, newTag: local}
configMapGenerator:
  - name: cutonce-policy
    files: [cutonce.yaml]
    # The name stays, so that running pods reload a new policy and are not replaced.
    options: {disableNameSuffixHash: true}
