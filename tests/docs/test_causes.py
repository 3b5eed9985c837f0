"""docs/causes.md: each script shows its cause, and each fix cures it."""

import re

import pytest
from pages import ROOT, blocks_of, follow, run, save

from samebits.check.cause_kinds import CauseKind
from samebits.launch import other_cpu

PAGE = (ROOT / "docs/causes.md").read_text()
SECTIONS = {
    label: blocks_of(text)
    for label, text in re.findall(r"^## `(\S+)`\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL)
}
CURED_BY_FIX = dict(re.findall(r"^\| \[`(\S+)`\].*\| (.*) \|$", PAGE, re.MULTILINE))
NEEDS = {"instruction-set": [pytest.mark.skipif(not other_cpu.can_be_imitated(), reason="needs AVX2")]}
CAUSES = [pytest.param(kind.label, marks=[pytest.mark.slow, *NEEDS.get(kind.label, [])]) for kind in CauseKind]


def test_every_cause_has_a_row_a_script_a_report_and_a_fix():
    assert sorted(SECTIONS) == sorted(CURED_BY_FIX) == sorted(kind.label for kind in CauseKind)
    for label, (script, report, fix) in SECTIONS.items():
        assert script.file == "train.py", label
        assert re.search(rf"^cause +{label}\.", report.text, re.MULTILINE), label
        assert fix.language == "diff" or "\nidentical: " in fix.text, label


@pytest.mark.parametrize("label", CAUSES)
def test_the_script_shows_the_cause(project, label):
    script, report, _ = SECTIONS[label]
    printed = follow(project, [script, report])[-1]
    assert re.search(rf"\Adiverged.*^cause +{label}\.", printed, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("label", CAUSES)
def test_the_fix_gives_identical(project, label, request):
    if label == "leftover-file":
        reason = "check takes a cache for a result when making it seeds a generator of its own"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    script, report, fix = SECTIONS[label]
    outputs = follow(project, [script, fix]) or [run(project, command) for command, _ in report.commands]
    assert outputs[-1].startswith("identical"), outputs[-1]


@pytest.mark.slow
@pytest.mark.parametrize("label", [label for label, cell in CURED_BY_FIX.items() if re.match("Yes|No", cell)])
def test_the_table_says_what_the_fix_option_cures(project, label):
    script, report, _ = SECTIONS[label]
    save(project, script)
    *_, printed = [run(project, command.replace(" check ", " check --fix ")) for command, _ in report.commands]
    assert printed.startswith("identical" if "Yes" in CURED_BY_FIX[label] else ("diverged", "inconclusive")), printed
