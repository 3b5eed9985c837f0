"""How many threads a process has, and how a new one is told."""

import os

THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    "TF_NUM_INTRAOP_THREADS",
)


def variables_for(threads: int) -> dict[str, str]:
    """The environment variables that give a new process this many threads."""
    # PJRT_NPROC is XLA's. Without the last, MKL, and PyTorch with it, would use no more threads than there are cores.
    return dict.fromkeys((*THREAD_VARIABLES, "PJRT_NPROC"), str(threads)) | {"MKL_DYNAMIC": "FALSE"}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_by(variable: str) -> int:
    """The count that a library which reads this variable uses."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() and int(value) else usable_cores()
