"""Tells apart the ranks that a shell, `srun` or `mpirun` starts, all of which inherit one name.

Such a launcher gives each a number in its environment. Whoever names a child also hands it the numbers that the name
stands for, so a number that has changed by the time that Python starts was set by a launcher in between.
"""

import re
from collections.abc import Mapping

VARIABLE = "SAMEBITS_RANKS"

# The first of these that is set is the rank in the job. Under `mpirun`, Slurm's number is that of the machine.
_OF_MPI = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID", "MV2_COMM_WORLD_RANK", "PALS_RANKID")
_OF_SCHEDULERS = ("SLURM_PROCID", "JSM_NAMESPACE_RANK", "FLUX_TASK_RANK", "ALPS_APP_PE")
_OF_FRAMEWORKS = ("RANK", "HOROVOD_RANK", "JAX_PROCESS_ID")
# These count only where the framework is given no rank in the job.
_IN_PARTS = ("NODE_RANK", "LOCAL_RANK")
_KNOWN = (*_OF_MPI, *_OF_SCHEDULERS, *_OF_FRAMEWORKS, *_IN_PARTS)


def accounted_for(environment: Mapping[str, str], command: str = "") -> str:
    """The value of `VARIABLE` for a process whose name already stands for the ranks in this environment.

    A `command` that starts one rank, as `RANK=1 python train.py` does, has a name of its own and needs no other.
    """
    given = {name: re.findall(rf"\b{name}=(\S*)", command) for name in _KNOWN if name in command}
    numbers = _numbers({**environment, **{name: values[0] for name, values in given.items() if len(values) == 1}})
    return " ".join(f"{name}={number}" for name, number in numbers.items())


def name_with_rank(name: str, environment: Mapping[str, str]) -> str:
    """The name of a process that inherited `name`. Rank 0 keeps it, and so draws what a single process would."""
    known = environment.get(VARIABLE, "").split()
    new = {key: number for key, number in _numbers(environment).items() if f"{key}={number}" not in known}
    of_launcher = [new[key] for key in (*_OF_MPI, *_OF_SCHEDULERS) if key in new][:1]
    of_framework = [new[key] for key in _OF_FRAMEWORKS if key in new][:1]
    if of_framework:
        # One launcher may start another, which numbers its own children.
        numbers = list(dict.fromkeys(of_launcher + of_framework))
    elif any(key in new for key in _OF_MPI):
        numbers = of_launcher
    else:
        numbers = of_launcher + [new[key] for key in _IN_PARTS if key in new]
    # Users' seeds depend on this form.
    return f"{name}/rank={'.'.join(map(str, numbers))}" if any(numbers) else name


def name_without_rank(name: str) -> str:
    """The name as it would be without what `name_with_rank` has added to it or to its parents."""
    return re.sub(r"/rank=[\d.]+", "", name)


def _numbers(environment: Mapping[str, str]) -> dict[str, int]:
    texts = {name: environment.get(name, "") for name in _KNOWN}
    return {name: int(text) for name, text in texts.items() if text.isdecimal() and len(text) < 20}
