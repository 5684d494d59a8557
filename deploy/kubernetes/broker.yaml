apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-broker}
spec:
  replicas: 2
  selector: {matchLabels: {app: berth-broker}}
  template:
    metadata: {labels: {app: berth-broker}}
    spec:
      automountServiceAccountToken: false
      # Their variables would begin with BERTH_, and so be taken for settings.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: berth-broker}}
      containers:
        - name: broker
          image: berth
          command: [berth-credbroker, --config, /etc/berth/berth.ini, --user, berth-credbroker]
          env:
            - {name: BERTH_METRICS_BROKER, value: "0.0.0.0:9703"}
            - {name: BERTH_LOG_FORMAT, value: json}
          ports: [{name: metrics, containerPort: 9703}]
          readinessProbe: {httpGet: {path: /readyz, port: 9703}}
          livenessProbe: {httpGet: {path: /livez, port: 9703}, initialDelaySeconds: 30, timeoutSeconds: 10}
          resources: {requests: {cpu: 250m, memory: 128Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SETUID, SETGID, SETPCAP]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/berth, readOnly: true}
            - {name: state, mountPath: /var/lib/berth/broker}
      volumes:
        - {name: settings, secret: {secretName: berth-broker, defaultMode: 0400}}
        # A new broker fills it from the bus.
        - {name: state, emptyDir: {}}
