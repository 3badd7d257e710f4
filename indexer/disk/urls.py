"""An object's URL as a `Path`, so that results hold one kind of thing. `pathlib` alone would change it."""

import os
from pathlib import PosixPath, WindowsPath
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING or os.name != "nt":  # noqa: SIM108  A type checker needs the statement.
    _Path = PosixPath
else:
    _Path = WindowsPath


class Url(_Path):
    _exact: str | None = None  # A key may hold `//` or `/./`.

    @classmethod
    def exactly(cls, url: str) -> Self:
        path = cls(url)
        path._exact = url
        return path

    def __str__(self) -> str:
        return self._exact or super().__str__().replace(os.sep, "/").replace(":/", "://", 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.exactly, (str(self),)

    def as_uri(self) -> str:
        from urllib.parse import quote

        return quote(str(self), safe=":/")
