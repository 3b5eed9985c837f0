import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from samebits.check.cause_kinds import CauseKind
from samebits.check.result import Cause, Divergence, Result, StepDistance, Verdict
from samebits.report import as_html, terminal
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
    op = OP._replace(site=site, name=HOSTILE)
    return replace(
        RESULT, command=HOSTILE, divergence=Divergence(op, None, "main", 0), warnings=[HOSTILE], output=HOSTILE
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
