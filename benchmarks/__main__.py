"""Runs the named benchmarks, or all of them, and prints Markdown tables."""

import importlib
import os
import sys

import torch

from samebits.kernels import _native

BENCHMARKS = [
    "portable",
    "inference",
    "sums",
    "indexing",
    "training",
    "tracing",
    "recording",
    "checking",
    "comparing",
    "frameworks",
    "tfops",
    "distributed",
]
ON_GPU = ["portable_gpu", "gpu"]

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
names = sys.argv[1:] or BENCHMARKS
if unknown := set(names) - {*BENCHMARKS, *ON_GPU}:
    sys.exit(f"no benchmark is named {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS + ON_GPU)}")
instructions = os.environ.get("INSTRUCTIONS") or _native.instruction_sets()[-1]
_native.use_instruction_set(instructions)
print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {instructions}")
for name in names:
    importlib.import_module(f"benchmarks.{name}").main()
