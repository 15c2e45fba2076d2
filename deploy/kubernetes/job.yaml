# One task, run to its end. The Secret `model` holds the key `token`.
apiVersion: v1
kind: ConfigMap
metadata: { name: agentd-job }
data:
  agentd.yaml: |
    agent:
      instruction: Triage the new issues.
    intelligence:
      endpoints: https://gw.example/v1
      token: "{{secret:MODEL_KEY}}"
    mcp:
      servers:
        - { name: tracker, endpoint: https://tracker.example/mcp }
    limits:
      run: { deadline: 10m }
---
apiVersion: batch/v1
kind: Job
metadata: { name: agentd-job }
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # Try again only if the model or a server was unavailable. A new pod starts the task from the top.
      - action: FailJob
        onExitCodes: { operator: NotIn, values: [4, 6] }
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: agentd
          image: registry.example/agentd
          args: [-c, /etc/agentd/agentd.yaml]
          env:
            - name: MODEL_KEY
              valueFrom: { secretKeyRef: { name: model, key: token } }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: config, mountPath: /etc/agentd }
      volumes:
        - { name: config, configMap: { name: agentd-job } }
