# A sample workload with a daemon and a push agent of its own, for clusters that forbid host paths.
# It needs Kubernetes 1.29 or later. Put the image that you built from deploy/Containerfile in place
# of shmprof:0.1.0, and your workload's in place of web:1.0. push.env sets STORE and the store's
# keys, which docs/fleet.md lists. Then, in the workload's namespace:
#
#   kubectl create secret generic shmprof-store --from-env-file=push.env
#   kubectl apply -f deploy/kubernetes/sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: shmprof-sidecar}
data:
  shmprof.toml: |
    socket = "/run/shmprof/shmprof.sock"
    attach_socket = "/run/shmprof-attach/shmprof.sock"
    state_dir = "/var/lib/shmprof/state"
    backing = "file"

    [access]
    admin_group = 9477
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      enableServiceLinks: false
      # The state goes with the pod, so this must leave time for the last push.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # Sidecars stop in reverse order: the workload, then the agent, then the daemon.
      initContainers:
        - name: daemon
          image: shmprof:0.1.0
          restartPolicy: Always
          args: [daemon, --config, /etc/shmprof/shmprof.toml]
          startupProbe:
            exec:
              command: [shmprof, cursor, list]
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 60
          resources:
            requests: {cpu: 20m, memory: 96Mi}
          securityContext:
            runAsUser: 9477
            runAsGroup: 9477
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shmprof, readOnly: true}
            - {name: control, mountPath: /run/shmprof}
            - {name: attach, mountPath: /run/shmprof-attach}
            - {name: state, mountPath: /var/lib/shmprof}
        - name: push
          image: shmprof:0.1.0
          restartPolicy: Always
          args: [push, --to, $(STORE), --host, $(POD), --every, "600", --patience, "45"]
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: shmprof-store}
          resources:
            requests: {cpu: 20m, memory: 160Mi}
          securityContext:
            runAsUser: 9477
            runAsGroup: 9477
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: control, mountPath: /run/shmprof}
      containers:
        # Its image holds a program that was built with `shmprof cc`.
        - name: web
          image: web:1.0
          env:
            - {name: SHMPROF_SOCKET, value: /run/shmprof/shmprof.sock}
            - {name: SHMPROF_NAME, value: web}
            - {name: SHMPROF_LABELS, value: release=1.0}
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: attach, mountPath: /run/shmprof, readOnly: true}
      volumes:
        - name: config
          configMap: {name: shmprof-sidecar}
        - name: control
          emptyDir: {}
        - name: attach
          emptyDir: {}
        - name: state
          emptyDir: {}
