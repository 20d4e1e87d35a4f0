# An MLflow server for rayjob.yaml: kubectl apply -f cluster/mlflow.yaml. Change the image.
# It asks for no password, so any pod that can reach it can read and change its runs.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate}  # two servers must not share the SQLite file
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      enableServiceLinks: false  # else Kubernetes sets MLFLOW_PORT to a URL
      containers:
        - name: mlflow
          image: my-registry/ray-paprika:0.2.0
          command: [bash, -c]
          # MLflow refuses a host name that it was not told of. `localhost` is for kubectl port-forward.
          args:
            - >-
              exec mlflow server --host 0.0.0.0 --port 5000 --workers 1
              --allowed-hosts 'mlflow:5000,localhost:*,127.0.0.1:*'
              --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts
          workingDir: /data
          env:
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          volumeMounts:
            - {name: data, mountPath: /data}
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: mlflow}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports:
    - port: 5000
