"""Fills in the HTML templates of this folder, with every value escaped."""

from importlib import resources

import jinja2

from samebits.report.text import printable


def filled(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # A macro's output is a subclass of str, which must stay marked as safe.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    source = resources.files("samebits.report").joinpath(template).read_text("utf-8")
    return environment.from_string(source).render(values)
