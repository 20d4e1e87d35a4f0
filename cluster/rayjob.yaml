# kubectl apply -f cluster/rayjob.yaml, with KubeRay 1.5.1 or later, and mlflow.yaml in the same namespace.
# Change the image and the bucket. The secret holds the AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: paprika
spec:
  entrypoint: >-
    paprika run s3://my-bucket/config.yaml output=s3://my-bucket/paprika tracking.uri=http://mlflow:5000
    resources.autoscaling=true resources.actors=120 resources.actor_device=cpu resources.train_device=cuda
    pretrain.workers=4 pretrain.batch_size=4096
  backoffLimit: 2  # a second try resumes from the output
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # KubeRay makes the token, without which the head exits
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: my-registry/ray-paprika:0.2.0
              envFrom: [{secretRef: {name: paprika-s3}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: labelling
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: my-registry/ray-paprika:0.2.0
                envFrom: [{secretRef: {name: paprika-s3}}]
                resources:
                  limits: {cpu: "15", memory: 30Gi}
      - groupName: training
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: my-registry/ray-paprika:0.2.0
                envFrom: [{secretRef: {name: paprika-s3}}]
                resources:
                  limits: {cpu: "7", memory: 28Gi, nvidia.com/gpu: "1"}
