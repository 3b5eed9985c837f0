"""Builds the environment variables that a target is started with."""

import os

from samebits.base.threads import variables_for
from samebits.launch import other_cpu
from samebits.processes import lineage, ranks
from samebits.processes.plan import Plan
from samebits.trace.pins import Pin

_LIBRARY_THREADS = ("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS", "OMP_THREAD_LIMIT")


def environment_for(plan: Plan, threads: int | None, hash_seed: int | None = None) -> dict[str, str]:
    """Our own environment, with what makes the target follow `plan` on this many threads.

    `hash_seed` stands in for the one that Python would draw, and so gives way to the user's and to the plan's.
    """
    environment = {**os.environ, **plan.variables(os.environ), lineage.NAME_VARIABLE: "main"}
    # If we are one rank of a job ourselves, that matters only for seeds: our trace holds no other rank.
    environment[ranks.VARIABLE] = ranks.accounted_for(os.environ if plan.seed is None else {})
    if threads is not None:
        environment.update(variables_for(threads))
    if plan.imitates_other_cpu:
        environment.update(other_cpu.variables())
    if plan.flow:
        # A quarter of the time would go into page faults for the float64 results. Of two settings, the user's is later.
        environment["GLIBC_TUNABLES"] = f"glibc.malloc.hugetlb=1:{environment.get('GLIBC_TUNABLES', '')}".rstrip(":")
    if hash_seed is not None and environment.get("PYTHONHASHSEED", "") in ("", "random"):
        environment["PYTHONHASHSEED"] = str(hash_seed)
    return environment


def variables_for_pins(pins: dict[str, int]) -> dict[str, str]:
    """The variables that carry out those of an experiment's pins that compiled code must know from its start."""
    variables: dict[str, str] = {}
    if Pin.SERIAL.value in pins:
        variables |= variables_for(1) | dict.fromkeys(_LIBRARY_THREADS, "1")
    if (variant := pins.get(Pin.MEMORY.value)) is not None:
        # glibc fills each block that it hands out, but for those that a thread has cached.
        variables |= {"MALLOC_PERTURB_": str(0xC0 + variant), "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    return variables
