"""Keeping freed memory for reuse: a fresh page costs more than the arithmetic done in it."""

import numpy as np

_LARGEST_REUSED_BYTES = 31 << 20  # glibc's limit is 32 MiB


def reuse_freed_arrays() -> None:
    """glibc keeps up to twice the largest block that was ever freed (see mallopt(3)).

    The block is never touched, so this costs nothing, also where it does nothing.
    """
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
