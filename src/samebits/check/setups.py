"""Reads and compares the setups that two runs had: their machines, versions, flags and variables."""

import re

from samebits.trace.reader import Trace

# The settings that pick the CPU kernels of the frameworks, and those that pick only NumPy's and numba's.
_OF_KERNELS = (
    *("torch CPU kernels", "ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_CBWR"),
    *("MKL_ENABLE_INSTRUCTIONS", "TF_ENABLE_ONEDNN_OPTS", "CPU"),
)
_OF_NUMPY = (
    *("NumPy CPU kernels", "NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES", "OPENBLAS_CORETYPE"),
    "NUMBA_CPU_NAME",
)
# What a library says that it chose, with the variables that bear on that choice.
_CHOICES = {
    "torch CPU kernels": ("ATEN_CPU_CAPABILITY",),
    "NumPy CPU kernels": ("NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"),
}
_VERSIONS = ("python", "numpy", "torch", "tensorflow", "jax", "keras", "CUDA", "cuDNN", "NCCL", "Triton")
# The settings that a trace lacks if it is an older release's, or if they did not bear on its run.
_NOT_ALWAYS_RECORDED = re.compile(
    "NumPy CPU kernels|cuDNN|NCCL(_.*)?|Triton|cuBLAS .*|.* float32 precision|FLASH_ATTENTION_.*|NVTE_.*"
)


def setup_of(trace: Trace) -> dict[str, object]:
    """Every setting that the trace records. Where two disagree, the launcher's wins, and then the oldest process's."""
    found: dict[str, object] = dict(trace.about.get("environment", {}))
    for process in trace.processes().values():
        # A process that only starts the others, as torchrun does, names no GPU.
        for name, value in process.facts.get("environment", {}).items():
            if found.get(name) is None:
                found[name] = value
    return found


def differences(first: Trace, second: Trace) -> dict[str, tuple[object, object]]:
    """Each setting that differs, with its two values. One that is not set is None."""
    a, b = setup_of(first), setup_of(second)
    names = [name for name in {**a, **b} if (name in a and name in b) or not _NOT_ALWAYS_RECORDED.fullmatch(name)]
    return {name: (a.get(name), b.get(name)) for name in names if a.get(name) != b.get(name)}


def kernel_differences(first: Trace, second: Trace, of_numpy: bool = True) -> dict[str, tuple[object, object]]:
    """The differences that give the runs other CPU kernels, with or without those that are only NumPy's."""
    a, b = setup_of(first), setup_of(second)
    names = [*_OF_KERNELS, *(_OF_NUMPY if of_numpy else ())]
    for choice, variables in _CHOICES.items():
        # Where both runs say what a library chose, it does not matter how it came to that.
        for name in variables if choice in a and choice in b else (choice,):
            if name in names:
                names.remove(name)
    return {name: (a.get(name), b.get(name)) for name in names if a.get(name) != b.get(name)}


def thread_differences(first: Trace, second: Trace) -> dict[str, tuple[object, object]]:
    """The differences that may give the runs other numbers of threads."""
    found = {name: values for name, values in differences(first, second).items() if is_about_threads(name)}
    # A variable overrides the number of cores.
    if "OMP_NUM_THREADS" in setup_of(first):
        found.pop("cores", None)
    return found


def library_differences(first: Trace, second: Trace) -> dict[str, tuple[object, object]]:
    """The differences in the versions of Python and of the libraries that compute."""
    return {name: both for name, both in differences(first, second).items() if name in _VERSIONS and all(both)}


def let_through(trace: Trace) -> list[str]:
    """The ops that portable mode was told to let through, each with its line."""
    return sorted({text for process in trace.processes().values() for text in process.facts.get("let_through", ())})


def is_other_program(first: Trace, second: Trace) -> bool:
    """Whether the runs had other commands or other source code, as far as the traces tell."""
    ours, theirs = (
        {digest for process in trace.processes().values() for digest in process.facts.get("file_hashes", ())}
        for trace in (first, second)
    )
    # A run that was stopped may have loaded fewer files.
    return first.about.get("command") != second.about.get("command") or bool(ours - theirs and theirs - ours)


def is_about_threads(name: str) -> bool:
    return "threads" in name.lower() or name == "cores"


def is_about_kernels(name: str) -> bool:
    return name in _OF_KERNELS or name in _OF_NUMPY


def in_words(settings: dict[str, tuple[object, object]]) -> str:
    """Such as "MKL_CBWR (unset and AVX2)"."""
    return ", ".join(f"{name} ({a or 'unset'} and {b or 'unset'})" for name, (a, b) in settings.items())
