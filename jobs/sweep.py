#!/usr/bin/env python3
"""`genre-ray sweep`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["sweep", *sys.argv[1:]]))
