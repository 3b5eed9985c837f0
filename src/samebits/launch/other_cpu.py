"""The environment variables that make libraries take the kernels that they would on an older x86 CPU."""

import importlib
import os

from samebits.frameworks.loader import FRAMEWORKS
from samebits.kernels import instruction_sets
from samebits.recording.python_facts import numpy_kernels

NOTHING_TO_VARY = "no other CPU kernels could be tried: the libraries' switches need an x86 CPU with AVX2"

# Each variable with its value, and with any other by which a user may have made the same choice.
_SWITCHES: dict[str, tuple[str, ...]] = {
    "ATEN_CPU_CAPABILITY": ("default",),
    "ONEDNN_MAX_CPU_ISA": ("SSE41", "DNNL_MAX_CPU_ISA"),
    # MKL ignores every other value, and MKL_ENABLE_INSTRUCTIONS, on a CPU that is not Intel's.
    "MKL_CBWR": ("COMPATIBLE", "MKL_ENABLE_INSTRUCTIONS"),
    "OPENBLAS_CORETYPE": ("Nehalem",),
    "NUMBA_CPU_NAME": ("generic", "NUMBA_CPU_FEATURES"),
}
# glibc's libm has variants of exp, log, pow, sin and others that use FMA. Before 2.33 the names had this suffix.
_WITHOUT_FMA = "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX2_Usable,-FMA_Usable,-FMA4_Usable"


def can_be_imitated() -> bool:
    """Whether this CPU has more than the older one that the switches imitate."""
    return instruction_sets.available() != ["baseline"]


def variables() -> dict[str, str]:
    """What to add to our environment. A choice that the user has made stays, since it would on another CPU too."""
    switches = dict(_SWITCHES)
    importlib.import_module("numpy")
    if (in_use := numpy_kernels()) not in (None, "baseline"):
        switches["NPY_DISABLE_CPU_FEATURES"] = (str(in_use), "NPY_ENABLE_CPU_FEATURES")
    # Below AVX2 our kernels do FMA in software, which is too slow for a whole run.
    if {"avx2", "avx512"} <= set(instruction_sets.available()):
        switches[instruction_sets.VARIABLE] = ("avx2",)
    found = {name: value for name, (value, *others) in switches.items() if not any(map(os.getenv, (name, *others)))}
    if "glibc.cpu.hwcaps" not in (tunables := os.environ.get("GLIBC_TUNABLES", "")):
        found["GLIBC_TUNABLES"] = f"{tunables}:{_WITHOUT_FMA}".lstrip(":")
    for framework in FRAMEWORKS:
        if framework.older_cpu:
            found |= framework.older_cpu()
    return found
