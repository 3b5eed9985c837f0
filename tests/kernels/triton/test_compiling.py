import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "compile_kernels.py"


@pytest.mark.parametrize("breadth", ["each", pytest.param("all", marks=pytest.mark.slow)])
@pytest.mark.parametrize("capability", [pytest.param(80, marks=pytest.mark.slow), 90])
def test_every_kernel_compiles_to_exact_instructions(capability, breadth, project):
    project.environment |= {"TRITON_CACHE_DIR": str(project.folder), "TRITON_INTERPRET": "0"}
    done = project.call(sys.executable, SCRIPT, capability, breadth)
    assert done.code == 0, done.err
    assert " kernels in " in done.out
