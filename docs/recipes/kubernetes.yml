# Four shards write to one volume. When the Job is complete, gate once from any pod that mounts it:
#   agent-eval merge /results
apiVersion: batch/v1
kind: Job
metadata:
  name: agent-eval
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: shard
          # An image with agent-eval, your agent, and the suite as its working folder.
          image: your-agent:latest
          command: [sh, -c]
          args:
            - |
              agent-eval run --shard "$((JOB_COMPLETION_INDEX + 1))/4"
              case $? in 0 | 1 | 3) cp -r .agent-eval/runs/. /results ;; *) exit 1 ;; esac
          envFrom:
            - secretRef:
                name: agent-keys
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: agent-eval-results
