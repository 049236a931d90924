# A check of one node. check-every-node.sh fills in the image, the node and its number of GPUs.
# podFailurePolicy needs Kubernetes 1.26.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: p2pbench-
  labels:
    app: p2pbench
  annotations:
    node: "@NODE@"
spec:
  # Exit code 3 is busy, not broken: it is tried again. Any other failure is final.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          operator: NotIn
          values: [3]
  # A node that has lost a GPU never has enough free ones, so its job fails at this deadline.
  activeDeadlineSeconds: 21600
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app: p2pbench
    spec:
      restartPolicy: Never
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchFields:
                  - key: metadata.name
                    operator: In
                    values: ["@NODE@"]
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        - key: node.kubernetes.io/unschedulable # so that a cordoned node can be tested again
          operator: Exists
      containers:
        - name: p2pbench
          image: "@IMAGE@"
          command: [p2pbench-check-node, --expect-gpus, "@GPUS@"]
          env:
            - name: P2PBENCH_HOST # or the run would bear the pod's name
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          # The last lines of the log, which end in the verdict, show in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              nvidia.com/gpu: "@GPUS@"
          # It runs as root, who owns the results folder, but with no capability.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          hostPath:
            path: /var/lib/p2pbench
            type: DirectoryOrCreate
