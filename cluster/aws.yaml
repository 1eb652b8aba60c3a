# `ray up cluster/aws.yaml`. Only SSH is opened: reach the dashboard with `ray dashboard`.
# Replace the words in capitals. `ray up` ships your token to every node. See docs/cluster.md.
cluster_name: genre-ray
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/genre-ray:0.3.0
  container_name: genre-ray
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=us-east-1
    - --env NVIDIA_VISIBLE_DEVICES=all # or NVIDIA's runtime, which Ray picks, shows no GPU
    - --env NVIDIA_DRIVER_CAPABILITIES=compute,utility

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: genre-ray-head} # iam-nodes.json and iam-head.json
      <<: &machine
        ImageId: AMI_WITH_DOCKER_AND_NVIDIA_DRIVERS
        IamInstanceProfile: {Name: genre-ray-worker} # iam-nodes.json
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      <<: *machine
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: {MarketType: spot} # a lost node costs only its unfinished shards
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *machine
      InstanceType: g6.2xlarge

setup_commands: [] # the image has everything
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - >-
    cd /app && RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - cd /app && RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
