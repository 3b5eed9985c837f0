"""Shows a comparison as one self-contained page, with no script."""

from samebits.compare.result import Comparison
from samebits.report import comparisons
from samebits.report.templates import filled


def render(result: Comparison) -> str:
    return filled("comparison.html", result=result, wording=comparisons)
