#!/usr/bin/env python3
"""`genre-ray predict`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["predict", *sys.argv[1:]]))
