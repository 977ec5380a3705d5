# Three runners that wait for submitted topologies. Set the image and the brokers, then:
#
#   kubectl create secret generic freshet --from-literal=http-token="$(openssl rand -hex 24)"
#   kubectl apply -f kubernetes.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: freshet
spec:
  replicas: 3
  serviceName: freshet
  # Otherwise one runner with a failing task would keep the others from starting, and the fix from rolling out.
  podManagementPolicy: Parallel
  # A new runner is ready before it has tasks, so give it time to take some.
  minReadySeconds: 20
  selector:
    matchLabels: {app.kubernetes.io/name: freshet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: freshet}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7380"
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # The links of a service named freshet would be FRESHET_ variables, as settings are.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: freshet}
      containers:
        - name: runner
          image: registry.example/my-runner:1
          args: [serve]
          env:
            - {name: FRESHET_BROKERS, value: "kafka:9092"}
            - {name: FRESHET_DATA_DIR, value: /data}
            - {name: FRESHET_SECRETS_DIR, value: /secrets}
            - {name: FRESHET_LOG_FORMAT, value: json}
            - {name: FRESHET_HTTP, value: ":7380"}
            - {name: FRESHET_HTTP_TOKEN, value: "{secret:http-token}"}
            # Below the limit, so that Go collects garbage before the kernel ends the process.
            - {name: GOMEMLIMIT, value: 1700MiB}
          ports:
            - {name: http, containerPort: 7380}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
            # Go takes its number of cores, and a runner its number of executors, from the CPU limit.
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: freshet}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: freshet
  labels: {app.kubernetes.io/name: freshet}
spec:
  clusterIP: None
  # The page and the metrics matter most when the runners are not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: freshet}
  ports:
    - {name: http, port: 7380, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshet
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: freshet}
