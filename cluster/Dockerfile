# From the repository's root: docker build -f cluster/Dockerfile -t REGISTRY/genre-ray:0.3.0 .
# torch's Linux wheel brings its own CUDA libraries, so one image serves CPU and GPU nodes.
FROM python:3.14-slim

# KubeRay's probes call wget. Under `ray up`, the head sets workers up with ssh and rsync.
RUN apt-get update && apt-get install -y --no-install-recommends wget openssh-client rsync procps \
    && rm -rf /var/lib/apt/lists/*
# The user id is that of `ubuntu`, who owns the token that `ray up` mounts into ~/.ray.
RUN useradd --create-home --uid 1000 ray && install -d -o ray -g ray /home/ray/.ray

COPY pyproject.toml constraints.txt README.md /src/
COPY genre_ray /src/genre_ray
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[hf]' && rm -rf /src

# The head starts here, which is what lets `ray job submit jobs/pretrain.py` stand alone.
WORKDIR /app
COPY jobs jobs
COPY cluster/genre-ray.toml genre-ray.toml

# `ray up` mounts ~ at /root unless the image names its HOME.
ENV HOME=/home/ray RAY_USAGE_STATS_ENABLED=0 NUMBA_CACHE_DIR=/tmp/numba
USER ray
