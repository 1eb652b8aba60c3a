#!/usr/bin/env python3
"""`genre-ray extract`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["extract", *sys.argv[1:]]))
