"""Builds the environment variables that a target is started with."""

import os

from samebits.base.threads import variables_for
from samebits.processes import lineage, ranks
from samebits.processes.plan import Plan


def environment_for(plan: Plan, threads: int | None, hash_seed: int | None = None) -> dict[str, str]:
    """Our own environment, with what makes the target follow `plan` on this many threads.

    `hash_seed` stands in for the one that Python would draw, and so gives way to the user's and to the plan's.
    """
    environment = {**os.environ, **plan.variables(os.environ), lineage.NAME_VARIABLE: "main"}
    # If we are one rank of a job ourselves, that matters only for seeds: our trace holds no other rank.
    environment[ranks.VARIABLE] = ranks.accounted_for(os.environ if plan.seed is None else {})
    if threads is not None:
        environment.update(variables_for(threads))
    if hash_seed is not None and environment.get("PYTHONHASHSEED", "") in ("", "random"):
        environment["PYTHONHASHSEED"] = str(hash_seed)
    return environment
