#!/usr/bin/env python3
"""`genre-ray pretrain`, for `ray job submit`."""

import sys

from genre_ray.cli.main import main

sys.exit(main(["pretrain", *sys.argv[1:]]))
