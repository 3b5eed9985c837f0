"""Makes the plan of a run, from the user's options and fresh entropy."""

import secrets
from dataclasses import dataclass, replace

from samebits.processes.plan import Plan
from samebits.trace.format import POISONS, Detail


@dataclass(frozen=True)
class Options:
    """What the user asked of every run."""

    # The seed of `--fix`, or None to run the target as it is.
    seed: int | None = None
    threads: int | None = None
    steps: int | None = None
    portable: bool = False
    # None leaves it to the script.
    on_nondeterministic: str | None = None
    allow: tuple[str, ...] = ()
    detail: Detail = Detail.OPS


def untraced_plan(options: Options) -> Plan:
    """The plan of a run that is only made deterministic, if even that."""
    return Plan(
        seed=options.seed,
        options={"portable": True} if options.portable else {},
        on_nondeterministic=options.on_nondeterministic,
        allow=options.allow,
    )


def new_plan(options: Options, poison: int) -> Plan:
    """A plan with entropy of its own, and no trace yet."""
    plan = untraced_plan(options)
    return replace(plan, detail=options.detail.value, steps=options.steps, key=secrets.randbits(62), poison=poison)


def flags_of(plan: Plan, threads: int | None) -> list[str]:
    """The flags that would make a target compute as it does under a plan."""
    flags = [] if plan.seed is None else ["--portable" if plan.is_portable else "--fix"]
    values = [("--seed", plan.seed), ("--threads", threads), ("--on-nondeterministic", plan.on_nondeterministic)]
    values += [("--allow", op) for op in plan.allow]
    return flags + [word for flag, value in values if value for word in (flag, str(value))]


def new_hash_seed() -> int:
    """A value for PYTHONHASHSEED such as Python would draw. It is never 0, which turns the randomization off."""
    return 1 + secrets.randbelow(2**32 - 1)


def poison_of_run(number: int) -> int:
    """What picks the fill of uninitialized memory in a run of a series, counted from 1. Only the first gets 0."""
    return 0 if number == 1 else 1 + (number - 2) % (POISONS - 1)


def random_poison() -> int:
    """The poison of a run that may be compared with any other."""
    return secrets.randbelow(POISONS)
