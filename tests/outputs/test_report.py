"""The report in a real browser, and users' text wherever it is shown."""

import os
import pty
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import COMMAND, TASKS, THREE, table
from playwright.sync_api import sync_playwright

from ensemble_cli.outputs.report import Findings, drawing, render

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
    before = work.text("report.html").count("<svg")
    shown = work.cli("explain", "--time-limit", 100).out
    text, charts = in_browser(work.output / "report.html")
    assert charts > before and "Importance of each column" in text and "Rows where it errs" in text
    assert re.search("submitted.*members matter.*diverse.*rely on.*wrong.*was run", text, re.DOTALL)
    assert charts >= 9 and "<img src=x onerror=alert(1)>" in text and "</svg><script>$a" in text
    assert "\x1b" not in reply.out + reply.err + shown and "[red]" in reply.out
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


@pytest.fixture
def drawn(monkeypatch):
    """The findings of the last report, and each chart's axes by its title."""
    seen, finish, of = {}, drawing.finish, Findings.of

    def finishing(axes, title, *rest):
        seen[title.partition(" over ")[0]] = axes
        return finish(axes, title, *rest)

    monkeypatch.setattr(drawing, "finish", finishing)
    monkeypatch.setattr(Findings, "of", lambda *given: seen.setdefault("found", of(*given)))
    return seen


def test_a_far_off_member_flattens_no_chart(work, drawn):
    models = {f"line{at}": {"type": "ridge", "params": {"alpha": 4.0 * at}} for at in (1, 2, 3)}
    models["far"] = {"type": "ridge", "columns": ["c"]}
    work.data(task="regression").run(models=models, folds=2, ensembles={"h": "hill_climb"})
    far = work.metrics["gain"]["far"]
    assert far / 3 < drawn["Gain"].get_xlim()[0] and f"◀ {far:.3g}" in work.text("report.html")
    assert far / 3 < drawn["Score against training time"].get_ylim()[0]
    assert drawn["Correlation of errors"].images[0].get_clim()[0] > 0.9


def test_many_trials_leave_room_for_the_other_members(work, drawn):
    trials = {f"tuned_{at}": {"type": "ridge", "params": {"alpha": 1.0 + at}} for at in range(20)}
    models, rules = trials | {"tree": THREE["tree"]}, {"h": "hill_climb"}
    work.data(task="regression").run(models=models, folds=2, ensembles=rules, submit="tuned_19")
    found = replace(drawn["found"], entries=dict.fromkeys(trials, "tuned") | {"tree": "tree"})
    best = work.metrics["score"][list(trials)].nsmallest(3).index
    assert set(found.shown.index) == {*best, "tuned_19", "tree", "h"}
    assert "16 more trials of tuned" in render(found)


def test_the_boosters_gains_go_by_the_users_columns(work, drawn):
    features = ["crosses", "counts", "target_encoding", "arithmetic"]
    frame = table(messy=True).drop(columns="words").assign(size=lambda own: own["id"] % 3)
    work.data(frame).run(models={"lgbm": THREE["lgbm"] | {"features": features}}, folds=2)
    chart = drawn["What the boosters split on"]
    assert any("(" in name or "'" in name for name in drawn["found"].importances[0])
    assert {text.get_text() for text in chart.texts} <= set(frame) and chart.texts[
        0
    ].get_text() == "a"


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
