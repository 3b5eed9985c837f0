import runpy
from pathlib import Path

from samebits.frameworks.torch.overrides.portable import safe
from samebits.frameworks.torch.overrides.portable.records import RECORDS

TOOL = runpy.run_path(str(Path(__file__).parents[4] / "tools/list_portable_ops.py"))


def test_the_page_of_covered_ops_is_up_to_date():
    is_fresh = TOOL["PAGE"].read_text() == TOOL["page"]()
    assert is_fresh, "run `python tools/list_portable_ops.py`"


def test_the_page_leaves_no_op_out_and_knows_the_family_of_a_shared_kernel():
    page, names = TOOL["page"](), [*(record.op for record in RECORDS), *safe.ALWAYS, *safe.CONDITIONS]
    assert [name for name in names if f"`{safe.name_of(f'aten::{name}')}`" not in page] == []
    assert "mm" in TOOL["our_families"]()["Products and convolutions"]
