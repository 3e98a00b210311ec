"""The commands and configs that the docs show, run as they are shown."""

import json
import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml
from helpers import ROOT

from ensemble_cli.commands.listing import catalogue, json_schema
from ensemble_cli.config import schema
from ensemble_cli.features.recipes import RECIPES

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONFIGS = sorted(ROOT.glob("configs/*.yaml"))


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def named(language):
    shown = [(page, text) for page in PAGES for _, text in blocks(page, language)]
    return [pytest.param(text, id=page.stem) for page, text in shown if page.stem != "tutorial"]


@pytest.fixture
def flights(work):
    """A small copy of the example, with one pair of imported prediction files."""
    for file in (ROOT / "data/flights").iterdir():
        pd.read_csv(file)[:400].to_csv(file.name, index=False)
    for side, name in (("train", "oof_a"), ("test", "pred_a")):
        rows = pd.read_csv(f"{side}.csv")
        rows[["id"]].assign(p=rows["sched_dep_time"] / 2400).to_csv(f"{name}.csv", index=False)
    return work


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def test_the_tutorial(flights):
    config, said = Path("config.yaml"), {}
    for language, text in blocks(ROOT / "docs/tutorial.md", "console", "yaml"):
        if language == "yaml":
            settings = merged(*map(yaml.safe_load, (config.read_text(), text)))
            config.write_text(yaml.safe_dump(settings | {"folds": 3}, sort_keys=False))
            continue
        for line in text.splitlines():
            quicker = line.replace("--time-limit 20", "--only lgbm,logistic --folds 3")
            command, *arguments = shlex.split(quicker)[2:]
            said[command] = " ".join(flights.cli(command, *arguments).out.split())
            if "search=16" in line:
                assert (
                    len({str(job.spec.params) for job in flights.jobs if not job.stops_blind}) <= 6
                )
    assert "sched_dep_time" in said["explain"]
    assert "Run 4 is" in said["compare"] and "data.derive.murk" in said["compare"]
    assert "Final submissions: run" in said["history"]
    assert Path("scored.csv").read_text() == flights.text()
    assert len(pd.read_csv("final.csv")) == 400


@pytest.mark.parametrize("text", named("yaml"))
def test_yaml_examples_run(flights, text):
    flights.run("--folds", 2, **{"data": {"target": "late"}} | yaml.safe_load(text))
    assert len(flights.read("submission")) == 400


@pytest.mark.parametrize("text", [p for p in named("python") if p.id != "scaling"])
def test_python_examples_run(flights, text):
    exec(text, {})
    assert len(pd.read_csv("submission.csv")) == 400


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_example_configs_run_and_fit_the_schema(work, config):
    jsonschema.validate(yaml.safe_load(config.read_text()), json_schema())
    for folder in ("configs", "data"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("runs"))
    quicker = ["--only", "lgbm", "--set", "time_limit="] if config.stem == "auto" else []
    summary = json.loads(work.run(f"configs/{config.name}", "--folds", 2, "--json", *quicker).out)
    assert summary["score"] > 0 and Path(summary["submission"]).exists()


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/config.schema.json").read_text()) == json_schema()


def test_every_name_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    sections = (
        schema.Config,
        schema.DataSpec,
        schema.FoldSpec,
        schema.ModelSpec,
        schema.EnsembleSpec,
    )
    names = [*RECIPES, *(name for group in catalogue().values() for name in group)]
    names += [key for section in sections for key in section.model_fields]
    assert [name for name in names if not re.search(rf"[`{{ ]{name}[`:]", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
