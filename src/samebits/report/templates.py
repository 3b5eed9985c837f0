"""Fills in the HTML templates of this folder, with every value escaped.

A page may include `styles.html`, and import the macros of `parts.html`.
"""

from importlib import resources

import jinja2

from samebits.base.cells import cell_and_line
from samebits.report import plot, source, wording
from samebits.report.text import printable


def filled(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: resources.files("samebits.report").joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # A macro's output is a subclass of str, which must stay marked as safe.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        place_of=source.place_of, lines_around=source.lines_around, plot_of=plot.plot_of, grid_of=plot.grid_of
    )
    environment.globals.update(cell_and_line=cell_and_line, before_commands=wording.before_commands)
    return environment.get_template(template).render(values)
