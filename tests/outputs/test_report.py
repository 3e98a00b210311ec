"""The report in a real browser, and users' text wherever it is shown."""

import os
import pty
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import COMMAND, TASKS, THREE, table
from playwright.sync_api import sync_playwright

pytestmark = pytest.mark.report

HOSTILE = "../<img src=x onerror=alert(1)>$[red]\x1b[2J"
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


def in_browser(path):
    """The page's text and its count of charts. It must load nothing, and fit a phone."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        faults, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(path.as_uri())
        assert not faults and [url for url in requests if not url.startswith("data:")] == [
            path.as_uri()
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert page.locator("img, script").count() == 0
        return page.inner_text("body"), page.locator("svg").count()


@pytest.mark.parametrize("task", TASKS)
def test_the_page_answers_its_questions_and_keeps_names_as_text(work, task):
    frame = table(task, messy=True).rename(columns={"a": "</svg><script>$a"})
    frame["y"] = frame["y"].replace({"low": "<b>$low"})
    reply = work.data(frame).run(models=THREE | {HOSTILE: "knn"})
    text, charts = in_browser(work.output / "report.html")
    assert re.search("submitted.*members matter.*diverse.*wrong.*was run", text, re.DOTALL)
    assert charts >= 9 and "<img src=x onerror=alert(1)>" in text and "</svg><script>$a" in text
    assert "\x1b" not in reply.out + reply.err and "[red]" in reply.out
    assert len(list(work.output.glob("submissions/*"))) == len(work.metrics)


@pytest.mark.parametrize(("members", "classes"), [(500, 2), (3, 100)])
def test_the_page_stays_small(work, members, classes):
    work.data(table(rows=560).assign(y=lambda frame: frame["id"] % classes))
    for member in range(members):
        values = np.random.default_rng(member).dirichlet(np.ones(classes), 500)
        np.save(f"oof_{member}.npy", values)
    models = {"m": {"type": "files", "oof": "oof_*.npy"}}
    work.run(
        data={"test": None},
        task="binary" if classes == 2 else "multiclass",
        models=models,
        ensembles={"h": "hill_climb"},
    )
    assert (work.output / "report.html").stat().st_size < 2_500_000
    assert in_browser(work.output / "report.html")[1] >= 6


def test_a_terminal_gets_progress_within_80_columns(work):
    work.data().config(models=THREE)
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    process = subprocess.Popen([*COMMAND, "run"], stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # noqa: PTH123
        while chunk := terminal.read(4096):
            screen += chunk
        raise OSError  # Linux signals the end by an error, macOS by an empty read
    lines = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", screen.decode()).splitlines()
    assert process.wait() == 0 and any("━" in line for line in lines)
    assert max(len(line) for line in lines if "━" not in line) <= 80
