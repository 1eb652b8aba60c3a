"""Short, stable names for JSON values and settings, to key stored work by."""

import hashlib
import json
from typing import Any


def fingerprint(*parts: Any) -> str:
    """Settings count by their `identity`."""
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.identity())
    return hashlib.sha256(text.encode()).hexdigest()[:24]
