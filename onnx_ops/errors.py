"""The exceptions that the package raises for a user's mistake."""

from collections.abc import Iterable
from dataclasses import dataclass


class Error(Exception):
    """Something that the caller can fix. The message says what."""


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with one node."""

    node: str
    port: str
    expected: str
    found: str

    def __str__(self) -> str:
        return f"{self.node}: {self.port}: expected {self.expected}, found {self.found}"


class ValidationError(Error, ValueError):
    """A model or a call breaks the rules. `problems` lists every break."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))
