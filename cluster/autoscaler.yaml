# ray up cluster/autoscaler.yaml. CPU nodes label and GPU nodes train; both leave when idle.
# First deploy aws-roles.yaml, push the image to your registry, and name it below.
cluster_name: paprika
auth_mode: token  # `ray up` gives your own token to every node
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: my-registry/ray-paprika:0.2.0
  container_name: paprika
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # It has Docker and a current NVIDIA driver. The driver of Ray's default is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: paprika-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  labelling:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *image
      IamInstanceProfile: {Name: paprika-worker}
      BlockDeviceMappings: *disk
  training:
    min_workers: 0
    max_workers: 4
    resources: {}
    docker:
      worker_run_options: ["--gpus all"]  # else the container sees none
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: paprika-worker}
      BlockDeviceMappings: *disk

cluster_synced_files: []
initialization_commands: []  # these run on each host; for a private registry, put `docker login` here
setup_commands: []  # the image has everything
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
