#!/usr/bin/env python3
"""`genre-ray finetune`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["finetune", *sys.argv[1:]]))
