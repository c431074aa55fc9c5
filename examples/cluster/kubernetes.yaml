# Untried: see README.md.
apiVersion: v1
kind: Service
metadata:
  name: waybill-peers
spec:
  clusterIP: None
  # A node is not ready until it has found the others by these names.
  publishNotReadyAddresses: true
  selector: {app: waybill}
  ports:
    - {name: peer, port: 25672}
---
apiVersion: v1
kind: Service
metadata:
  name: waybill
spec:
  selector: {app: waybill}
  # The console's sessions and HTTP's leases are each node's own.
  sessionAffinity: ClientIP
  ports:
    - {name: amqp, port: 5672}
    - {name: mqtt, port: 1883}
    - {name: stomp, port: 61613}
    - {name: openwire, port: 61616}
    - {name: redis, port: 6379}
    - {name: http, port: 15672}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waybill
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: waybill}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: waybill
spec:
  serviceName: waybill-peers
  replicas: 3
  # No node is ready alone, so the first must not hold up the others. Updates still go one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: waybill}
  template:
    metadata:
      labels: {app: waybill}
    spec:
      # Otherwise the services above become WAYBILL_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: waybill}
      containers:
        - name: waybill
          image: registry.example.com/waybill
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: WAYBILL_NODE
              value: $(POD_NAME).waybill-peers:25672
            - name: WAYBILL_PEERS
              value: waybill-0.waybill-peers:25672,waybill-1.waybill-peers:25672,waybill-2.waybill-peers:25672
            - name: WAYBILL_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: {name: waybill, key: cluster-secret}
            - name: WAYBILL_USER
              value: admin
            - name: WAYBILL_PASSWORD
              valueFrom:
                secretKeyRef: {name: waybill, key: password}
          ports:
            - {name: http, containerPort: 15672}
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
