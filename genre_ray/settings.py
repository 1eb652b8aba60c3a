"""What all settings share: they are frozen, checked when made, and refuse unknown keys."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_min_length=1, defer_build=True
    )

    def given(self) -> dict[str, Any]:
        """The fields that were set, as opposed to left at their defaults."""
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


CommaSeparated = BeforeValidator(_as_list)
"""Lets a tuple field take "1000,747" or a single number."""


def option_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def fingerprint(*parts: Any) -> str:
    """A short, stable name for settings and other JSON values, to key stored work by."""
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]
