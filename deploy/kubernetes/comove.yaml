# First: kubectl create secret generic comove --from-literal=COMOVE_TOKEN="$(openssl rand -hex 24)"
# The same secret may contain COMOVE_NOTIFY and COMOVE_HEARTBEAT.
apiVersion: v1
kind: Service
metadata:
  name: comove
  labels: {app.kubernetes.io/name: comove}
spec:
  # A headless service gives each replica a DNS name for Prometheus to scrape.
  clusterIP: None
  # Keep the page and the metrics reachable while the feed is stale.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: comove}
  ports:
    - {name: http, port: 9808, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: comove
  labels: {app.kubernetes.io/name: comove}
spec:
  serviceName: comove
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: comove}
  template:
    metadata:
      labels: {app.kubernetes.io/name: comove}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: comove
          # No image is published: build deploy/Dockerfile, push it, and set its name here.
          image: your-registry.invalid/comove:VERSION
          args: [watch, coinbase, --listen, "0.0.0.0:9808"]
          envFrom:
            - secretRef: {name: comove}
          ports:
            - {name: http, containerPort: 9808}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          # A stale feed fails /readyz only, because a restart would not fix it.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/comove}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
