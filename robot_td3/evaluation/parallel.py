"""Independent jobs on several processes."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence


def fan_out[JobT, ResultT](
    work: Callable[[JobT], ResultT], jobs: Sequence[JobT], processes: int
) -> Iterator[ResultT]:
    """Results come in the jobs' order. Above one process, a calling script needs a `__main__` guard."""
    if min(processes, len(jobs)) <= 1:
        yield from map(work, jobs)
        return
    ignore_interrupts = (signal.SIGINT, signal.SIG_IGN)  # The parent ends them.
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(processes, len(jobs)), signal.signal, ignore_interrupts) as pool:
        yield from pool.imap(work, jobs)
