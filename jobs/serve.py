#!/usr/bin/env python3
"""`genre-ray serve`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["serve", *sys.argv[1:]]))
