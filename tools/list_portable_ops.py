"""Writes docs/portable-ops.md from portable mode's registry: `python tools/list_portable_ops.py`."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from samebits.frameworks.torch.overrides.portable import ops, safe
from samebits.frameworks.torch.overrides.portable.records import COMPLEX_RECORDS, RECORDS

PAGE = Path(__file__).parents[1] / "docs/portable-ops.md"

# The modules and packages of `ops/` in each family. Any other is a family of its own.
FAMILIES = {
    "Arithmetic and elementary functions": "arithmetic functions",
    "Activations": "activations rectifiers softmax tangents",
    "Special functions": "gamma special",
    "Reductions and scans": "lengths reductions running",
    "Sorting and extremes": "ordering",
    "Products and convolutions": "convolution products time_first_convolution",
    "Attention and recurrent layers": "attention cells gru lstm",
    "Normalization": "norms",
    "Pooling, padding and resizing": "average_pooling folding grid_sampling interpolation max_pooling padding",
    "Embeddings, scatters and sparse tensors": "bags scatters slices sparse",
    "Losses and distances": "ctc distances likelihoods losses margins",
    "Linear algebra": "linalg",
    "Complex numbers and Fourier transforms": "complex_arithmetic complex_sums fourier",
    "Ranges, histograms and fake quantization": "histograms quantization ranges",
    "Random ops": "draws poisson",
    "Optimizers and gradient scaling": "loss_scaling optimizers",
}

INTRODUCTION = """\
<!-- Written by tools/list_portable_ops.py. Run it again after a change to the registry. -->

# The ops of portable mode

These are the operators of PyTorch's dispatcher that [portable mode](portable.md) runs. A name includes the op's
in-place and `out=` forms. Functions that PyTorch composes from them, such as `matmul`, `einsum` and `cross_entropy`,
are covered too and are not listed. Nor are the `foreach` forms. Any other op is refused, and so is a call with a
type, a layout or a device that its op's kernel does not take. To learn what a script needs, [let it
warn](portable.md#when-an-op-is-refused).
"""


def our_families() -> dict[str, set[str]]:
    family_of = {module: title for title, modules in FAMILIES.items() for module in modules.split()}
    found = defaultdict(set, {title: set() for title in FAMILIES})
    for record in RECORDS + COMPLEX_RECORDS:
        # It is covered on some CPUs alone, and listed among PyTorch's own.
        if record.op == "copy_":
            continue
        module = record.module.removeprefix(f"{ops.__name__}.").partition(".")[0]
        found[family_of.get(module, module.replace("_", " ").capitalize())].add(safe.name_of(f"aten::{record.op}"))
    return found


def pytorchs_families(ours: set[str]) -> dict[str, set[str]]:
    found = {
        "They make, view, move or select elements": set(safe._MOVES.split()),
        "They compare": set(f"{safe._COMPARISONS} {safe._SWEEPS}".split()),
        "Their results are exact": set(safe._EXACT.split()),
    }
    found["They compute only through other ops"] = set(safe.ALWAYS).difference(*found.values())
    dense = {name for name, condition in safe.CONDITIONS.items() if condition is safe._is_strided}
    found["They are exact for dense tensors, with determinism on"] = dense
    found["They are exact for some types, mostly integers"] = safe.CONDITIONS.keys() - dense
    return {title: {safe.name_of(f"aten::{op}") for op in names} - ours for title, names in found.items()}


def sections(families: dict[str, set[str]]) -> Iterable[str]:
    for title, names in families.items():
        if names:
            listed = ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lstrip("_"), name)))
            yield f"### {title}\n\n{textwrap.fill(listed, 120, break_long_words=False)}\n"


def page() -> str:
    ours = our_families()
    theirs = pytorchs_families(set().union(*ours.values()))
    parts = [
        INTRODUCTION,
        "## With kernels of samebits\n\n[The arithmetic](arithmetic.md) defines their results.\n",
        *sections(ours),
        "## With PyTorch's own kernels\n\nThese give the same bits on every machine, for the reason in each heading.\n",
        *sections(theirs),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
