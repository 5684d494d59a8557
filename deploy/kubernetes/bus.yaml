# A node of the bus on each machine with the label berth/bus. `berth host join --no-start` has filled its /etc/berth.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: berth-bus}
spec:
  minReadySeconds: 60
  selector: {matchLabels: {app: berth-bus}}
  template:
    metadata: {labels: {app: berth-bus}}
    spec:
      nodeSelector: {berth/bus: "true"}
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: bus
          image: berth
          command: [nats-server, --config, /etc/berth/nats.conf]
          resources: {requests: {cpu: "1", memory: 512Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/berth, readOnly: true}
            - {name: state, mountPath: /var/lib/berth/bus}
      volumes:
        - {name: settings, hostPath: {path: /etc/berth, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/berth/bus, type: DirectoryOrCreate}}
