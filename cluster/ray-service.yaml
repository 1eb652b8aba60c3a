# The service on a cluster of its own. See docs/serving.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: genre-ray-service
spec:
  serveConfigV2: |
    applications:
      - name: genre-ray
        import_path: genre_ray.serving.deployment:application
        args:
          model: s3://music/model
          replicas: 4
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: &image REGISTRY/genre-ray:0.3.0
              envFrom: &secrets
                - secretRef:
                    name: genre-ray-s3
                - secretRef:
                    name: genre-ray-token # GENRE_RAY_TOKEN
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                requests: &head {cpu: "2", memory: 8Gi}
                limits: *head
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *secrets
                resources:
                  requests: &cpu {cpu: "2", memory: 8Gi}
                  limits: *cpu
