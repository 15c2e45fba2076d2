# One task, run to its end. If its pod is evicted, the next goes on from the journal.
# The Secret `model` holds the key `token`.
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
    store:
      file: { path: /var/lib/agentd/store }
    lifecycle:
      exit_code_map: { interrupted: 75 } # Or it would exit 3, as a task does that is only partly done.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: agentd-job }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 1Gi } }
---
apiVersion: batch/v1
kind: Job
metadata: { name: agentd-job }
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # An eviction, a preemption or a lost node is no fault of the task, so it does not count towards backoffLimit.
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      # Otherwise go on only if the model or a server was down (4, 6), or the pod was stopped or killed (75, 137, 143).
      - action: FailJob
        onExitCodes: { operator: NotIn, values: [4, 6, 75, 137, 143] }
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 40 # Longer than lifecycle.drain_timeout and limits.kill_grace together.
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: agentd
          image: registry.example/agentd
          args: [-c, /etc/agentd/agentd.yaml]
          env:
            - name: AGENTD_RUN_ID # Each pod of this Job has the same one, and a later Job of the same name has another.
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" } }
            - name: MODEL_KEY
              valueFrom: { secretKeyRef: { name: model, key: token } }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: config, mountPath: /etc/agentd }
            - { name: state, mountPath: /var/lib/agentd }
      volumes:
        - { name: config, configMap: { name: agentd-job } }
        - { name: state, persistentVolumeClaim: { claimName: agentd-job } }
