apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-api}
spec:
  replicas: 2
  selector: {matchLabels: {app: berth-api}}
  template:
    metadata: {labels: {app: berth-api}}
    spec:
      automountServiceAccountToken: false
      # Their variables would begin with BERTH_, and so be taken for settings.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: berth-api}}
      containers:
        - name: api
          image: berth
          command: [berth-api, --config, /etc/berth/berth.ini, --user, berth-api]
          env:
            - {name: BERTH_METRICS_API, value: "0.0.0.0:9701"}
            - {name: BERTH_LOG_FORMAT, value: json}
            - {name: BERTH_API_LISTEN, value: "0.0.0.0:8080"}
          ports: [{name: metrics, containerPort: 9701}, {name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /readyz, port: 9701}}
          livenessProbe: {httpGet: {path: /livez, port: 9701}, initialDelaySeconds: 30, timeoutSeconds: 10}
          resources: {requests: {cpu: 250m, memory: 128Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SETUID, SETGID, SETPCAP]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/berth, readOnly: true}
      volumes:
        - {name: settings, secret: {secretName: berth-api, defaultMode: 0400}}
---
apiVersion: v1
kind: Service
metadata: {name: berth-api}
spec:
  selector: {app: berth-api}
  ports: [{name: http, port: 80, targetPort: http}]
