"""The versions and flags that may change PyTorch's bits. Reading them starts no device."""

import os
import sys
from contextlib import suppress
from operator import attrgetter

import torch

from samebits.frameworks.torch import internals

# By their paths in `torch.backends`. The older `allow_tf32` flags raise once these have been set, but set these too.
_PRECISIONS = {
    "cuBLAS float32 precision": "cuda.matmul.fp32_precision",
    "cuDNN convolution float32 precision": "cudnn.conv.fp32_precision",
    "cuDNN RNN float32 precision": "cudnn.rnn.fp32_precision",
    "oneDNN matmul float32 precision": "mkldnn.matmul.fp32_precision",
    "oneDNN convolution float32 precision": "mkldnn.conv.fp32_precision",
    "oneDNN RNN float32 precision": "mkldnn.rnn.fp32_precision",
    "cuBLAS float16 reduced precision": "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuBLAS bfloat16 reduced precision": "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuBLAS float16 accumulation": "cuda.matmul.allow_fp16_accumulation",
}
_GPU_VARIABLES = (
    *("NCCL_ALGO", "NCCL_PROTO", "NCCL_NVLS_ENABLE"),
    *("FLASH_ATTENTION_DETERMINISTIC", "NVTE_ALLOW_NONDETERMINISTIC_ALGO"),
)


def settings() -> dict[str, object]:
    """What may change PyTorch's bits, for the trace's environment."""
    found: dict[str, object] = {
        "torch": str(torch.__version__),
        "torch threads": torch.get_num_threads(),
        "torch CPU kernels": torch.backends.cpu.get_cpu_capability(),
        "torch deterministic": torch.are_deterministic_algorithms_enabled(),
        "torch oneDNN": internals.get_flag("mkldnn_enabled"),
        "cuDNN deterministic": internals.get_flag("cudnn_deterministic"),
        "cuDNN benchmark": internals.get_flag("cudnn_benchmark"),
        "CUDA": torch.version.cuda,
        "GPU": None,
    }
    for name, path in _PRECISIONS.items():
        # Versions before 2.9 lack some.
        with suppress(AttributeError):
            value = attrgetter(path)(torch.backends)
            found[name] = "ieee" if value == "none" else value
    return found | _of_gpu() if torch.cuda.is_initialized() else found


def _of_gpu() -> dict[str, object]:
    """What cannot explain a difference between runs that use no GPU."""
    found: dict[str, object] = {"GPU": torch.cuda.get_device_name()}
    found |= {name: os.environ.get(name) for name in _GPU_VARIABLES}
    found |= {name: ".".join(map(str, parts)) for name, parts in internals.gpu_library_versions().items()}
    if version := getattr(sys.modules.get("triton"), "__version__", None):
        found["Triton"] = version
    return found
