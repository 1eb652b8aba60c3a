# An autoscaling KubeRay cluster: CPU workers extract, GPU workers train. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: genre-ray
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
  headGroupSpec:
    serviceType: ClusterIP # reach the dashboard with `kubectl port-forward`
    rayStartParams:
      num-cpus: "0" # the head only drives
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: head
            image: &image REGISTRY/genre-ray:0.3.0
            envFrom: &credentials
              - secretRef:
                  name: genre-ray-s3
            resources:
              requests: &head {cpu: "2", memory: 8Gi}
              limits: *head
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: *image
              envFrom: *credentials
              resources:
                requests: &cpu {cpu: "16", memory: 32Gi}
                limits: *cpu
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              envFrom: *credentials
              resources:
                requests: &gpu {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                limits: *gpu
