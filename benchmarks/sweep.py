"""Every case beside its peers."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from benchmarks.rivals import COPIES, COPY, KERNEL, Rivals
from benchmarks.timing import take_turns
from benchmarks.workload import Case, Workload


class Result(NamedTuple):
    case: Case
    threads: int
    bytes_moved: int
    seconds: dict[str, float]

    def over_copy(self, rival: str = KERNEL) -> float:
        return self.seconds[rival] / self.seconds[COPY]

    def speed_up(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds[KERNEL]


def measure(case: Case, thread_counts: Sequence[int], peers: Collection[str]) -> Iterator[Result]:
    workload = Workload(case)
    rivals = Rivals(workload, peers)
    for threads in thread_counts:
        seconds = take_turns(dict(rivals.on(threads)), turns=15)
        seconds[COPY] = min(seconds.pop(name) for name in COPIES)
        yield Result(case, threads, workload.bytes_moved(), seconds)
