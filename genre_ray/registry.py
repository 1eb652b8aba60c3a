"""Classes by name, each imported on first use. Other packages join by entry point."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any


class Registry:
    def __init__(self, group: str, built_in: dict[str, str]) -> None:
        """`group` is the entry points' group. A class is given as "package.module:Class".

        One that is listed as "prefix:NAME" stands for every name with that prefix.
        """
        self._group, self._built_in = group, built_in

    def __getitem__(self, name: str) -> Any:
        prefix, colon, _ = name.partition(":")
        if (listed := f"{prefix}:NAME" if colon else name) in self._built_in:
            return resolve_name(self._built_in[listed])
        if name not in self._installed:
            raise ValueError(
                f"{name!r} is none of {', '.join(self.names())}, and no installed package adds it"
                f" to {self._group}"
            )
        try:
            return self._installed[name].load()
        except Exception as error:
            raise ValueError(f"{name!r} is installed but does not load: {error!r}") from error

    def names(self) -> list[str]:
        return list(self._built_in | self._installed)

    @cached_property
    def _installed(self) -> dict[str, Any]:
        from importlib.metadata import entry_points  # slow, and seldom needed

        return {point.name: point for point in entry_points(group=self._group)}
