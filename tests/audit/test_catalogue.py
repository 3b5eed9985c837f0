"""The generic tests of every op of ours, on every framework, run from the catalogue."""

import json
import re
from pathlib import Path

import pytest
import torch

from samebits import ops, tfops
from samebits.audit.callers.lookup import FRAMEWORKS, caller_for
from samebits.audit.catalogue import CATALOGUE
from samebits.audit.examine import Examination

OURS = [op for op in CATALOGUE.values() if op.library]
EXACT_GRADIENTS = "gather", "mirror_pad", "resize_bilinear", "extract_image_patches"


def test_it_covers_every_op_of_ours_and_the_dense_ones():
    dense = {"sum", "matmul", "conv2d", "layer_norm", "batch_norm", "softmax"}
    assert {op.family for op in CATALOGUE.values()} >= {*ops.__all__, *tfops.__all__, *dense}


def test_the_status_page_lists_every_op():
    page = (Path(__file__).parents[2] / "docs/status.md").read_text()
    listed = re.findall(r"`(\w\S*)`", page.partition("\n## The ops of the audit\n")[2])
    assert listed == list(CATALOGUE), "run `make status`"


@pytest.mark.parametrize("op", OURS, ids=lambda op: op.name)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in ("numpy", "torch") else pytest.mark.slow) for name in FRAMEWORKS]
)
def test_our_op_is_right_and_repeats(op, name):
    findings = Examination(op, caller_for(name), ours=True).in_full(is_deterministic=False, runs=3)
    for finding in findings:
        assert (finding.status, finding.runs) == ("ok", 3), json.dumps(vars(finding))
        assert finding.error <= finding.tolerance / 10
        assert not finding.refused_when_deterministic
    if op.library == "ops" or op.name in EXACT_GRADIENTS:
        assert all(finding.same_across_row_order for finding in findings if op.rows)
        if name == "torch":
            torch.set_num_threads(3)
            again = Examination(op, caller_for(name), ours=True).digests_only()
            assert [finding.digest for finding in again] == [finding.digest for finding in findings]
