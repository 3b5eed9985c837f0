"""Describes what about a machine may change the bits, for a trace to keep."""

import platform
from collections.abc import Mapping
from contextlib import suppress

from samebits import __version__
from samebits.base.threads import THREAD_VARIABLES, usable_cores

# Only the variables named here are read, so no secret is stored.
_VARIABLES = (
    *THREAD_VARIABLES,
    *("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "OPENBLAS_CORETYPE"),
    *("DNNL_MAX_CPU_ISA", "NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES", "NUMBA_CPU_NAME"),
    *("CUBLAS_WORKSPACE_CONFIG", "CUDA_VISIBLE_DEVICES", "NVIDIA_TF32_OVERRIDE", "PYTHONHASHSEED"),
    *("TF_ENABLE_ONEDNN_OPTS", "TF_XLA_FLAGS", "XLA_FLAGS", "KERAS_BACKEND", "SAMEBITS_KERNELS"),
    "SAMEBITS_INSTRUCTION_SET",
)


def describe_machine(variables: Mapping[str, str]) -> dict[str, object]:
    """The system, the CPU, and those of the environment's `variables` that may change the bits."""
    cpu = platform.machine()
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), cpu)
    return {
        "samebits": __version__,
        "system": f"{platform.system()} {platform.machine()} {' '.join(platform.libc_ver())}".strip(),
        "CPU": cpu,
        "cores": usable_cores(),
        **{name: variables[name] for name in _VARIABLES if name in variables},
    }
