"""Shows a result as one self-contained page, with no script."""

from samebits.check.result import Result
from samebits.report import side_by_side, wording
from samebits.report.templates import filled


def render(result: Result) -> str:
    columns = side_by_side.columns(result, result.divergence) if result.divergence else []
    return filled("page.html", result=result, wording=wording, columns=columns)
