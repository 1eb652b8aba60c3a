#!/usr/bin/env python3
"""`genre-ray evaluate`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["evaluate", *sys.argv[1:]]))
