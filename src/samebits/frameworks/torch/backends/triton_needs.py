"""What Triton needs of a machine, and plain words for what is lacking."""

import os
import shutil
import subprocess
import sys

import torch

# PyTorch's compiler draws the same line. Compiling for an older card may end the process instead of raising.
_LEAST_CAPABILITY = 7, 0


def find_lack(device: torch.device) -> str | None:
    """Say what keeps Triton, which has been imported, from running on a device, or return None."""
    if device.type != "cuda":
        return None
    if (capability := torch.cuda.get_device_capability(device)) < _LEAST_CAPABILITY:
        has, needs = (".".join(map(str, pair)) for pair in (capability, _LEAST_CAPABILITY))
        return f"the card has compute capability {has}, and Triton needs {needs} or more"
    # Triton's cache may hold what the first kernels need, and lack what a later one does.
    if sys.platform == "linux" and not _has_compiler():
        return "Triton needs a C compiler at run time and there is none (install gcc or clang, or name one in CC)"
    return None


def _has_compiler() -> bool:
    # The user may have given Triton a function that builds in a compiler's place.
    builder = getattr(getattr(sys.modules.get("triton.knobs"), "build", None), "impl", None)
    return bool(builder) or any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]))


def describe_failure(error: Exception) -> str:
    """Say why the kernels could not be imported or run."""
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("triton"):
        return "Triton is not installed"
    if isinstance(error, subprocess.CalledProcessError):
        return (
            f"Triton's call of {error.cmd[0]} failed (it needs a C compiler that works, Python's headers, "
            "as in python3-dev, and the driver's libcuda.so)"
        )
    return f"they failed with {type(error).__name__}: {error}"
