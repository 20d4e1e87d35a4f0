# ray up cluster/autoscaler.yaml. CPU nodes label and GPU nodes train; both leave when idle.
# Push the image to your registry and name it below. Submit jobs with the overrides of rayjob.yaml.
cluster_name: paprika
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: ray-paprika:0.1.0
  container_name: paprika
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  labelling:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c7a.4xlarge
      IamInstanceProfile: {Name: paprika-s3}  # yours, with access to the bucket
      BlockDeviceMappings: *disk
  training:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: g6.2xlarge
      IamInstanceProfile: {Name: paprika-s3}
      BlockDeviceMappings: *disk

cluster_synced_files: []
setup_commands: []  # the image has everything
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
