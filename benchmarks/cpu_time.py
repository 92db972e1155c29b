"""CPU time that includes environment workers, which `time.process_time` leaves out."""

import psutil


def read_cpu_seconds() -> float:
    """Return the total of this process and its descendants, running or ended."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)
