"""The shape of the package."""

import re
from pathlib import Path

import samebits

ROOT = Path(__file__).parents[1]


def test_the_docs_name_every_public_function():
    text = " ".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for name in (
        *samebits.__all__,
        *samebits.ops.__all__,
        *samebits.tfops.__all__,
        *samebits.testing.__all__,
        *samebits.distributed.__all__,
    ):
        assert re.search(rf"[`.]{name}\b", text), name


def test_it_works_with_no_framework_installed(project):
    project.write("""
        import sys
        sys.modules["torch"] = None
        import samebits
        samebits.enable_determinism(0)
        print(samebits.ops.unsorted_segment_sum([1, 2], [0, 0], 1), len(samebits.fingerprint([1])))
    """)
    assert project.call("python", "train.py").out == "[3] 32\n"
