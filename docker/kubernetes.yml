# Three instances of one component. Set the image and the ConfigMap's settings, then apply this file.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dedup-gate
data:
  dedup-gate.toml: |
    component = "orders"
    kafka.brokers = "kafka:9092"
    input.topic = "orders.raw"
    output.topic = "orders.clean"
    state.memory = "256MiB"
    log.format = "json"
    # Each key of the Secret named dedup-gate is mounted as a file. For example:
    #http.token_file = "/run/secrets/dedup-gate/token"
    #kafka.properties."sasl.password_file" = "/run/secrets/dedup-gate/kafka-password"
---
apiVersion: v1
kind: Service
metadata:
  name: dedup-gate
  labels: { app.kubernetes.io/name: dedup-gate }
spec:
  clusterIP: None
  # A restoring instance is not ready, but its metrics should still be scraped.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: dedup-gate }
  ports:
    - { name: http, port: 9464, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dedup-gate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: dedup-gate }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dedup-gate
spec:
  serviceName: dedup-gate
  replicas: 3
  # If the pods started one by one, the first would own every shard and have to restore them all.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: dedup-gate }
  template:
    metadata:
      labels: { app.kubernetes.io/name: dedup-gate }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: dedup-gate }
      containers:
        - name: gate
          image: registry.example.com/dedup-gate:0.1.0
          env:
            - { name: DEDUP_GATE_CONFIG, value: /etc/dedup-gate/dedup-gate.toml }
            # The default is half the cores, at least one. Without a CPU limit, that counts all the node's cores.
            - name: DEDUP_GATE_THREADS
              valueFrom:
                resourceFieldRef: { resource: requests.cpu }
          ports:
            - { name: http, containerPort: 9464 }
          # This probe passes during a restore and while brokers are down, so no startup probe is needed.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/dedup-gate }
            - { name: settings, mountPath: /etc/dedup-gate, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/dedup-gate, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: dedup-gate } }
        - { name: secrets, secret: { secretName: dedup-gate, optional: true } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
