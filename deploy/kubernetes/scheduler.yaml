apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-scheduler}
spec:
  replicas: 2
  selector: {matchLabels: {app: berth-scheduler}}
  template:
    metadata: {labels: {app: berth-scheduler}}
    spec:
      automountServiceAccountToken: false
      # Their variables would begin with BERTH_, and so be taken for settings.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: berth-scheduler}}
      containers:
        - name: scheduler
          image: berth
          command: [berth-scheduler, --config, /etc/berth/berth.ini, --user, berth-scheduler]
          env:
            - {name: BERTH_METRICS_SCHEDULER, value: "0.0.0.0:9702"}
            - {name: BERTH_LOG_FORMAT, value: json}
          ports: [{name: metrics, containerPort: 9702}]
          readinessProbe: {httpGet: {path: /readyz, port: 9702}}
          livenessProbe: {httpGet: {path: /livez, port: 9702}, initialDelaySeconds: 30, timeoutSeconds: 10}
          resources: {requests: {cpu: 250m, memory: 128Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SETUID, SETGID, SETPCAP]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/berth, readOnly: true}
      volumes:
        - {name: settings, secret: {secretName: berth-scheduler, defaultMode: 0400}}
