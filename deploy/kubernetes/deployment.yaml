# A daemon with its store on a volume. The Secret `model` holds the key `token`.
apiVersion: v1
kind: ConfigMap
metadata: { name: agentd }
data:
  agentd.yaml: |
    intelligence:
      endpoints: https://gw.example/v1
      token: "{{secret:MODEL_KEY}}"
    mcp:
      servers:
        - { name: tracker, endpoint: https://tracker.example/mcp }
    store:
      file: { path: /var/lib/agentd/store }
    observability:
      metrics_addr: 0.0.0.0:9090
    workflows:
      - name: triage
        steps:
          hourly: { kind: schedule, cron: "@hourly" }
          work: { kind: agent, depends_on: hourly, instruction: Triage the new issues. }
          done: { kind: finish, depends_on: work }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: agentd }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 2Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: agentd }
spec:
  replicas: 1 # A store has one writer,
  strategy: { type: Recreate } # so the old pod must end before the new one starts.
  selector: { matchLabels: { app: agentd } }
  template:
    metadata: { labels: { app: agentd } }
    spec:
      terminationGracePeriodSeconds: 40 # Longer than lifecycle.drain_timeout and limits.kill_grace together.
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: agentd
          image: registry.example/agentd
          args: [-c, /etc/agentd/agentd.yaml]
          env:
            - name: MODEL_KEY
              valueFrom: { secretKeyRef: { name: model, key: token } }
          ports:
            - { name: metrics, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: config, mountPath: /etc/agentd }
            - { name: state, mountPath: /var/lib/agentd }
      volumes:
        - { name: config, configMap: { name: agentd } }
        - { name: state, persistentVolumeClaim: { claimName: agentd } }
