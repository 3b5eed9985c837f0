"""A new cause or factor is of no use until it is tried and worded. tests/docs holds each cause to its page."""

import re
from pathlib import Path

from samebits.check import causes
from samebits.check.cause_kinds import CauseKind
from samebits.check.result import Factor, Result, Verdict
from samebits.report import wording


def test_some_rule_names_every_cause():
    source = "".join(path.read_text() for path in Path(causes.__file__).parent.glob("*.py"))
    assert set(re.findall(r"CauseKind\.(\w+)", source)) == {kind.name for kind in CauseKind}


def test_every_factor_has_its_words():
    headline = wording.headline(Result(Verdict.IDENTICAL, varied=list(Factor)))
    assert headline.count(" with ") == len(Factor)
