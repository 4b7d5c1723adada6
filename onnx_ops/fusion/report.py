"""What `fuse` tells its caller."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

# Called with the name of a stage, the steps of it that are done, and their total.
Progress: TypeAlias = Callable[[str, int, int], None]


class Refusal(Exception):
    """A rewrite would change the meaning here. The message says why."""


@dataclass(frozen=True)
class FusedSite:
    """One operator of ours, and the linear layers that read its codes."""

    operator: str
    layers: tuple[str, ...]
    smoothed: bool


@dataclass(frozen=True)
class Skipped:
    """A layer that stays in floating point, or a norm that stays in standard operators."""

    kind: Literal["layer", "norm"]
    name: str
    reason: str


@dataclass(frozen=True)
class Report:
    fused: tuple[FusedSite, ...]
    skipped: tuple[Skipped, ...]
    weight_bytes_before: int
    weight_bytes_after: int
    # For each floating-point output, |fused - original| / |original| on the calibration inputs.
    output_errors: Mapping[str, float]
