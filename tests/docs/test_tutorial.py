"""docs/tutorial.md is run as it stands."""

import pytest
from pages import ROOT, blocks_of, follow

from samebits.launch import other_cpu

BLOCKS = blocks_of((ROOT / "docs/tutorial.md").read_text())


def test_each_block_is_a_file_an_edit_or_a_command():
    assert [block.text for block in BLOCKS if not (block.file or block.commands)] == []


@pytest.mark.slow
@pytest.mark.skipif(not other_cpu.can_be_imitated(), reason="the page shows a CPU with AVX2")
def test_the_commands_give_the_output_shown(project):
    first_loss, second_loss, *_ = follow(project, BLOCKS)
    assert first_loss != second_loss
