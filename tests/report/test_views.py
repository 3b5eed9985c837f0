import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from samebits.check.cause_kinds import CauseKind
from samebits.check.result import Cause, Divergence, Result, StepDistance, Verdict, WeightDifference
from samebits.report import as_html, as_json, source, terminal
from samebits.trace.format import OpFlag
from samebits.trace.reader import Op, Site

SITE = Site("/project/train.py", 15, "vectors = self.items[ids]")
OP = Op("aten.index_put", 0xAA, 0x11, 2, SITE, None, "float32[60, 32]", OpFlag.BACKWARD, 2, 0)
RESULT = Result(
    Verdict.DIVERGED,
    "train.py",
    "/project",
    ops_compared=1412,
    divergence=Divergence(OP, OP._replace(outputs=0xBB), "main", 1412),
    cause=Cause(CauseKind.RACY_KERNEL, SITE, "The op had equal inputs and gave different results."),
    weights=[StepDistance(step, step > 1, 10.0 ** (step / 3 - 9) if step > 1 else 0.0) for step in range(20)],
)
HOSTILE = "<script>document.title='run'</script><img src=x> [bold red]x[/] \x1b[2J :smile: {{ 1 }}"


def hostile_result():
    site = Site(f"/project/{HOSTILE}.py", 3, HOSTILE)
    op = OP._replace(site=site, name=HOSTILE, module=HOSTILE, calls=(site, site))
    weights = [replace(step, parameters={HOSTILE: step.distance}) for step in RESULT.weights]
    return replace(
        RESULT,
        command=HOSTILE,
        divergence=Divergence(op, None, "main", 0),
        warnings=[HOSTILE],
        output=HOSTILE,
        weights=weights,
        weight_difference=WeightDifference(2, 0.1, {HOSTILE: 0.1}, 1),
    )


def test_the_terminal_report():
    assert terminal.render(RESULT).splitlines() == [
        "diverged: at step 2, after 1,412 equal ops",
        "",
        "line     train.py:15  vectors = self.items[ids]",
        "op       aten.index_put, in the backward pass of this line",
        "                shape            inputs    result",
        "         run 1  float32[60, 32]  00000011  000000aa",
        "         run 2  float32[60, 32]  00000011  000000bb",
        "cause    racy-kernel. The op had equal inputs and gave different results.",
        "fix      Use `samebits run` or samebits.enable_determinism(seed).",
        "weights  differ from step 2 on, and after step 19 by about 2.2e-03 of their norm",
    ]
    assert "\x1b[1;31mdiverged" in terminal.render(RESULT, colour=True, width=80)
    assert max(map(len, terminal.render(RESULT, width=60).splitlines())) <= 60


def named_result():
    outer = Site("/project/train.py", 40, "loss = model(ids)")
    library = Site("/venv/lib/site-packages/towers/lookup.py", 7, "return table[ids]")
    op = OP._replace(module="towers.0", calls=(outer, SITE, library))
    return replace(
        RESULT,
        divergence=Divergence(op, op._replace(outputs=0xBB), "main", 1412),
        weight_difference=WeightDifference(2, 4e-9, {"towers.0.items": 2e-8, "head.bias": None}, 5),
    )


def test_the_terminal_report_names_the_calls_the_module_and_the_size():
    lines = terminal.render(named_result()).splitlines()
    assert lines[2:6] + lines[10:13] == [
        "line     train.py:15  vectors = self.items[ids]",
        "inside   towers/lookup.py:7  return table[ids]",
        "from     train.py:40  loss = model(ids)",
        "module   towers.0",
        "size     the weights differ by about 4.0e-09 of their norm after step 2, in 2 of 5 parameters",
        "         towers.0.items  2.0e-08 of its norm",
        "         head.bias",
    ]


def test_the_json_report_has_them_too_and_the_first_step_that_differs():
    report = json.loads(as_json.render(named_result()))
    divergence = report["divergence"]
    assert (divergence["module"], [call["line"] for call in divergence["calls"]]) == ("towers.0", [40, 15, 7])
    assert divergence["size"]["parameters"] == {"towers.0.items": 2e-8, "head.bias": None}
    assert (report["weights"]["first_step"], report["weights"]["step"]) == (2, 19)


def test_the_source_around_a_line_is_shown_only_from_a_python_file_that_still_has_it(tmp_path):
    for name in ("train.py", "notes.txt"):
        (tmp_path / name).write_text("".join(f"    x = {number}\n" for number in range(1, 10)))
    found = source.lines_around(Site("train.py", 2, "x = 2"), str(tmp_path))
    assert found == [(number, f"x = {number}") for number in range(1, 6)]
    for site in (Site("train.py", 2, "y = 2"), Site("train.py", 20, "x"), Site("notes.txt", 2, "x = 2")):
        assert source.lines_around(site, str(tmp_path)) == [(site.line, site.text)]


def test_text_stays_text_in_the_terminal():
    text = terminal.render(hostile_result())
    assert "\x1b" not in text
    assert HOSTILE.replace("\x1b", "\\x1b") in text


def test_the_page_in_chromium(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH")
    page = tmp_path / "report.html"
    page.write_text(as_html.render(hostile_result()), "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update"
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>samebits: diverged</title>" in document
    assert document.count("<circle") == 20
    assert "&lt;script&gt;document.title='run'&lt;/script&gt;" in document
    assert not any(markup in document for markup in ("<script", "<img", "<link", "http://", "https://"))
