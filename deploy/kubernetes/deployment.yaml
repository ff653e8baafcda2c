apiVersion: apps/v1
kind: Deployment
metadata:
  name: cutonce
  labels: {app.kubernetes.io/name: cutonce}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: cutonce}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cutonce}
    spec:
      # Longer than the `preStop` sleep and the policy's `server.shutdownWait` together.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cutonce}
      containers:
        - name: cutonce
          image: cutonce
          ports:
            - {name: http, containerPort: 8787}
          envFrom:
            - secretRef: {name: cutonce}
          env:
            # Named apart, so that no pod starts without the shared ledger.
            - name: CUTONCE_LEDGER
              valueFrom:
                secretKeyRef: {name: cutonce, key: CUTONCE_LEDGER}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart does not mend the ledger, and it would cut runs short.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4 # The proxy gives the ledger 2 s.
          lifecycle:
            # Calls still arrive until every node has heard that this pod is going.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No `subPath`, which would never see an update.
            - {name: policy, mountPath: /etc/cutonce, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: cutonce-policy}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cutonce
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cutonce}
