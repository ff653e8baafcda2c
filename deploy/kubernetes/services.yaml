apiVersion: v1
kind: Service
metadata:
  name: cutonce
spec:
  selector: {app.kubernetes.io/name: cutonce}
  ports:
    - {name: http, port: 8787, targetPort: http}
---
# For Prometheus: one address for each pod, even one that is not ready, as that is when its metrics matter.
apiVersion: v1
kind: Service
metadata:
  name: cutonce-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: cutonce}
  ports:
    - {name: http, port: 8787, targetPort: http}
