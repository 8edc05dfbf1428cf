apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir-redis
spec:
  serviceName: weir-redis
  replicas: 1
  selector:
    matchLabels: {app: weir-redis}
  template:
    metadata:
      labels: {app: weir-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4
          command: [redis-server]
          # An evicted key would be a limit reset. A full Redis is an outage, which Weir rides out.
          args: [
            --requirepass, $(REDIS_PASSWORD),
            --dir, /data, --appendonly, "yes",
            --maxmemory, 256mb, --maxmemory-policy, noeviction,
          ]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: weir, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 640Mi} # rewriting its log can double what Redis holds
            limits: {memory: 640Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-redis
spec:
  selector: {app: weir-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-redis
spec:
  podSelector:
    matchLabels: {app: weir-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: weir}
      ports:
        - port: redis
