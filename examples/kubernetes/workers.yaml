# Two workers. See docs/clusters.md for the secret that they need, and for connecting.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorwire
data:
  # One address for each replica. A client in the namespace takes the same variable.
  TF_CONFIG: |
    {"cluster": {"worker": ["tensorwire-0.tensorwire:2222", "tensorwire-1.tensorwire:2222"]}}
---
apiVersion: v1
kind: Service
metadata:
  name: tensorwire
spec:
  clusterIP: None # gives each pod a name of its own
  publishNotReadyAddresses: true
  selector:
    app: tensorwire
  ports:
    - name: worker
      port: 2222
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tensorwire
spec:
  serviceName: tensorwire
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: tensorwire
  template:
    metadata:
      labels:
        app: tensorwire
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
      containers:
        - name: worker
          image: tensorwire # replace with the image's name in your registry
          args: ["worker", "--task=$(TASK)", "--log-format=json"]
          envFrom:
            - configMapRef:
                name: tensorwire
          env:
            - name: TASK
              valueFrom:
                fieldRef: # Kubernetes 1.28 or later
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: TENSORWIRE_CREDENTIALS
              value: /credentials
          ports:
            - name: worker
              containerPort: 2222
          resources:
            limits: # the worker reads both from its cgroup
              cpu: "4"
              memory: 8Gi
          # Kubernetes's own gRPC probe can send no token.
          readinessProbe:
            exec:
              command: ["tensorwire", "status", "127.0.0.1:2222"]
            timeoutSeconds: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: credentials
              mountPath: /credentials
              readOnly: true
      volumes:
        - name: credentials
          secret:
            secretName: tensorwire
            defaultMode: 0440
