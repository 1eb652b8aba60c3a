# Pre-training on the cluster of ray-cluster.yaml. The other options are in genre-ray.toml.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: genre-ray-pretrain
spec:
  entrypoint: jobs/pretrain.py
  clusterSelector:
    ray.io/cluster: genre-ray
