"""Times rivals in turns, so that a drift in the machine's speed falls on all alike."""

import contextlib
import ctypes
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

_TURN_SECONDS = 0.01
_FEWEST_TURNS = 3
_CALLS_TO_SETTLE = 5
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def take_turns(
    rivals: Mapping[str, Callable[[], object]], turns: int = 9, budget: float = 0.5
) -> dict[str, float]:
    """The median seconds per call. A rival stops after three turns once it has used its budget."""
    repeats = {}
    for name, call in rivals.items():
        seconds = _seconds_per_call(call, 1)
        if seconds < budget:  # the first call may have paid for memory or compilation
            seconds = _seconds_per_call(call, 1)
        repeats[name] = max(1, int(_TURN_SECONDS / seconds))
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for turn in range(turns):
        for name, call in rivals.items():
            if turn >= _FEWEST_TURNS and sum(samples[name]) * repeats[name] > budget:
                continue
            _wait_for_idle_threads()
            if repeats[name] > 1:  # wake its threads, and fill the cache as a loop would
                _seconds_per_call(call, _CALLS_TO_SETTLE)
            samples[name].append(_seconds_per_call(call, repeats[name]))
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def keep_freed_memory() -> None:
    """Warms glibc's allocator. Otherwise PyTorch pays page faults for each large output."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)


def _seconds_per_call(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _wait_for_idle_threads() -> None:
    """A runtime's workers spin after their last task, and would take cores from the next rival."""
    deadline = time.perf_counter() + 1
    while _running_threads() > 1 and time.perf_counter() < deadline:
        time.sleep(0.001)


def _running_threads() -> int:
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # the thread has ended
            count += (task / "stat").read_text().rpartition(") ")[2].startswith("R")
    return count
