# A host on each machine with the label berth/host. `berth host join --no-start` has filled its /etc/berth.
# VMs outlive the pod: they are in the machine's PID namespace and in cgroups outside the pod's, and their mounts are
# the machine's.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: berth-host}
spec:
  selector: {matchLabels: {app: berth-host}}
  template:
    metadata: {labels: {app: berth-host}}
    spec:
      nodeSelector: {berth/host: "true"}
      # Kubernetes does not count what the VMs use, so taint the machine with this to keep other pods off it.
      tolerations: [{key: berth/host, operator: Exists}]
      hostNetwork: true
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: worker
          image: berth
          command: [sh, -c, "berth-prepare-pool && exec berth-vmm-worker --config /etc/berth/berth.ini"]
          env:
            - {name: BERTH_METRICS_WORKER, value: "0.0.0.0:9704"}
            - {name: BERTH_LOG_FORMAT, value: json}
          ports: [{name: metrics-worker, containerPort: 9704}]
          readinessProbe: {httpGet: {path: /readyz, port: 9704}}
          livenessProbe: {httpGet: {path: /livez, port: 9704}, initialDelaySeconds: 30, timeoutSeconds: 10}
          resources: {requests: {cpu: 500m, memory: 256Mi}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: settings, mountPath: /etc/berth, readOnly: true}
            - {name: run, mountPath: /run/berth, mountPropagation: Bidirectional}
            - {name: state, mountPath: /var/lib/berth, mountPropagation: Bidirectional}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: devices, mountPath: /dev}
        - name: gateway
          image: berth
          command: [berth-gateway, --config, /etc/berth/berth.ini, --user, berth-gateway]
          env:
            - {name: BERTH_METRICS_GATEWAY, value: "0.0.0.0:9705"}
            - {name: BERTH_LOG_FORMAT, value: json}
          ports: [{name: metrics-gateway, containerPort: 9705}]
          readinessProbe: {httpGet: {path: /readyz, port: 9705}}
          livenessProbe: {httpGet: {path: /livez, port: 9705}, initialDelaySeconds: 30, timeoutSeconds: 10}
          resources: {requests: {cpu: 500m, memory: 256Mi}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: settings, mountPath: /etc/berth, readOnly: true}
            - {name: run, mountPath: /run/berth, mountPropagation: HostToContainer}
      volumes:
        - {name: settings, hostPath: {path: /etc/berth, type: Directory}}
        - {name: run, hostPath: {path: /run/berth, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/berth, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: devices, hostPath: {path: /dev, type: Directory}}
