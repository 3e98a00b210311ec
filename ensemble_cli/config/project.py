"""A config with the command line's options applied, and the folders that it works in."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ensemble_cli.config.document import Document, parse
from ensemble_cli.config.schema import Config
from ensemble_cli.config.validation import validate
from ensemble_cli.core.errors import InputError, SettingError
from ensemble_cli.core.limits import MAX_CONFIG_BYTES

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]
_SHORT_FOR = {"folds": "count", "search": "trials", "pseudo_labels": "from"}


@dataclass(frozen=True)
class Options:
    """The options of `run`, `oof` and `blend`."""

    folds: int | None = None
    seed: int | None = None
    time_limit: float | None = None
    output: str | None = None
    set: list[str] = field(default_factory=list)
    only: list[str] = field(default_factory=list)
    jobs: int | None = None
    scheduler: Any = None  # an address or a `distributed.Client`
    device: str | None = None
    trust: bool = False  # stored models may run the code that they hold


@dataclass(frozen=True)
class Project:
    config: Config
    options: Options
    document: Document
    name: str
    folder: Path  # paths in the config are relative to this
    file: Path | None  # None for a dict
    chooses_folds: bool  # there is no `folds` key; --folds gives only their number

    def path(self, relative: str) -> Path:
        return self.folder / os.path.expanduser(relative)  # noqa: PTH111  (`~old` may be a folder)

    @property
    def output(self) -> Path:
        if self.options.output:
            return Path(self.options.output).absolute()
        return self.path(self.config.output) if self.config.output else self._runs / self.name

    @property
    def store(self) -> Path:
        return self.path(self.config.store) if self.config.store else self._runs / "store"

    @property
    def inputs(self) -> list[Path]:
        data = self.config.data
        sources = (data.train, data.test, data.sample_submission, *data.extra)
        sources += tuple(file for join in data.join for file in join.file)
        return [self.path(source) for source in sources if isinstance(source, str)]

    @property
    def files(self) -> list[Path]:
        return [*filter(None, [self.file]), *self.inputs]

    @property
    def records(self) -> list[Path]:
        """The folders in which no file of the user's choice may replace one."""
        return [self.store, self.output / "history"]

    @property
    def _runs(self) -> Path:
        """Beside the config, unless that is read-only, as input folders are on Kaggle."""
        return (self.folder if os.access(self.folder, os.W_OK) else Path.cwd()) / "runs"

    @contextmanager
    def pointing_at_lines(self) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            raise self.document.error(error.path, error.problem) from None


def load_project(source: ConfigSource, options: Options | None = None) -> Project:
    options = options or Options()
    if isinstance(source, Mapping):
        values, document, path = dict(source), Document("config"), Path("config")
    else:
        path = Path(source) / "config.yaml" if Path(source).is_dir() else Path(source)
        values, document = parse(_read(path), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a config: it needs `data:` with `train:` and `target:`.")
    given = {*values, *(setting.partition("=")[0].strip().split(".")[0] for setting in options.set)}
    for option, key, value in _overrides(options):
        keys = tuple(key.split("."))
        values = _with_value(values, keys, value)
        document.overrides[keys] = option
    config, folder = validate(values, document), path.absolute().parent
    folder = (folder / config.root).resolve() if config.root else folder
    file = None if isinstance(source, Mapping) else path
    project = Project(config, options, document, path.stem, folder, file, "folds" not in given)
    if ("output",) not in document.overrides:
        return project
    # The same as --output, so that `predict` and `blend` follow the run there.
    others = [setting for setting in options.set if setting.partition("=")[0].strip() != "output"]
    return load_project(source, replace(options, set=others, output=str(project.output)))


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no {path}. Name a config, or write one with `ensemble init`.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB, the limit for a config.")
    return path.read_bytes()


def _overrides(options: Options) -> Iterator[tuple[str, str, Any]]:
    for setting in options.set:
        key, equals, text = setting.partition("=")
        if not equals or not key:
            raise InputError(f"--set {setting} needs the form key.path=value.")
        yield f"--set {key}", key.strip(), parse(text, f"--set {key}")[0]
    for option, key, value in (
        ("--folds", "folds.count", options.folds),
        ("--seed", "seed", options.seed),
        ("--time-limit", "time_limit", options.time_limit),
    ):
        if value is not None:
            yield option, key, value


def _with_value(values: dict[str, Any], keys: tuple[str, ...], value: Any) -> dict[str, Any]:
    """A copy with one setting changed; YAML aliases may share the original's parts."""
    key, *rest = keys
    if rest:
        inner = values.get(key)
        if not isinstance(inner, dict):
            inner = {} if inner is None else {_SHORT_FOR.get(key, "type"): inner}
        value = _with_value(inner, tuple(rest), value)
    return {**values, key: value}
