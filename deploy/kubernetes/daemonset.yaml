# One daemon on each node, with a push agent and an HTTP endpoint, and a sample workload.
# It needs Kubernetes 1.29 or later. Put the image that you built from deploy/Containerfile in place
# of shmprof:0.1.0, and your workload's in place of web:1.0. push.env sets STORE and the store's
# keys, which docs/fleet.md lists. Then:
#
#   kubectl apply -f deploy/kubernetes/daemonset.yaml
#   kubectl -n shmprof create secret generic shmprof-store --from-env-file=push.env
#   kubectl -n shmprof create secret generic shmprof-serve \
#       --from-file=token --from-file=tls.crt --from-file=tls.key
apiVersion: v1
kind: Namespace
metadata:
  name: shmprof
  labels:
    pod-security.kubernetes.io/enforce: privileged # for host paths
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shmprof, namespace: shmprof}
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
kind: DaemonSet
metadata: {name: shmprof, namespace: shmprof}
spec:
  selector:
    matchLabels: {app: shmprof}
  template:
    metadata:
      labels: {app: shmprof}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsUser: 9477
        runAsGroup: 9477
        fsGroup: 9477
        seccompProfile: {type: RuntimeDefault}
      # As a sidecar the daemon starts first and stops last, after the agent's last push.
      initContainers:
        - name: daemon
          image: shmprof:0.1.0
          restartPolicy: Always
          args: [daemon, --config, /etc/shmprof/shmprof.toml]
          startupProbe:
            exec:
              command: [shmprof, cursor, list]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            runAsUser: 0 # the kubelet makes host paths root's
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shmprof, readOnly: true}
            - {name: control, mountPath: /run/shmprof}
            - {name: attach, mountPath: /run/shmprof-attach}
            - {name: state, mountPath: /var/lib/shmprof}
      containers:
        - name: push
          image: shmprof:0.1.0
          args: [push, --to, $(STORE), --host, $(NODE), --every, "600"]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          envFrom:
            - secretRef: {name: shmprof-store}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: control, mountPath: /run/shmprof}
        - name: serve
          image: shmprof:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:9477
            - --token-file=/etc/shmprof-serve/token
            - --tls-cert=/etc/shmprof-serve/tls.crt
            - --tls-key=/etc/shmprof-serve/tls.key
          ports:
            - {name: metrics, containerPort: 9477}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTPS}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTPS}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 20m, memory: 96Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: control, mountPath: /run/shmprof}
            - {name: serve, mountPath: /etc/shmprof-serve, readOnly: true}
      volumes:
        - name: config
          configMap: {name: shmprof}
        - name: control
          emptyDir: {}
        - name: attach
          hostPath: {path: /run/shmprof/attach, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/shmprof, type: DirectoryOrCreate}
        - name: serve
          secret: {secretName: shmprof-serve, defaultMode: 288} # 0440
---
# The sample. Its image holds a program that was built with `shmprof cc`. It gets only the socket
# that can attach, so even as root it can read nobody's counts.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shmprof}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: web:1.0
          env:
            - {name: SHMPROF_SOCKET, value: /run/shmprof/shmprof.sock}
            - {name: SHMPROF_NAME, value: web}
            - {name: SHMPROF_LABELS, value: release=1.0}
            - {name: SHMPROF_RETRY, value: "10"} # a new node may start this before the daemon
          volumeMounts:
            - {name: attach, mountPath: /run/shmprof, readOnly: true}
      volumes:
        - name: attach
          hostPath: {path: /run/shmprof/attach, type: DirectoryOrCreate}
