"""What earlier releases stored, in the form that is written today. No other module knows theirs.

Records are converted as they are read, and their files stay as they are. A model is converted when
it is first loaded, and its file is then replaced in one step.

Format 1 pickled each model. Its built-in classes are read as bare attributes, and only harmless
names are looked up, so no code runs unless the user trusts it.
"""

import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli.core import tags
from ensemble_cli.core.files import file_digest, read_json, stamp
from ensemble_cli.core.tags import NativeFile
from ensemble_cli.core.task import Array
from ensemble_cli.store import archives, plain, trees

_SAME_VALUE = 1e-6  # a net's last digits differ between processors
_COPYING_NANOSECONDS = 60e9
_PICKLE = "model.pkl.zst"
_INGREDIENTS = {
    "its settings": "settings",
    "its code": "code",
    "the columns that it reads": "columns",
    "the target or the weights": "target",
    "a library's version": "libraries",
    "the folds": "folds",
    "the seed": "seed",
}
_CLASSES = {  # by module, `class:tag`
    "task": "Task:task",
    "features.units": "Units:units",
    "features.encoding": (
        "Codes:codes Filled:filled Scaled:scaled AsFrame:frame AsNotebookFrame:notebook_frame"
    ),
    "features.steps": (
        "Steps:steps Vocabulary:vocabulary DateParts:date_parts UserTransformer:transformer"
    ),
    "features.recipes.levels": (
        "Levels:levels Counts:counts TargetEncoding:target_encoding Crosses:crosses "
        "Categories:categories"
    ),
    "features.recipes.numbers": "Arithmetic:arithmetic Aggregates:aggregates",
    "features.recipes.similarity": "Space:space Neighbours:neighbours Kernel:kernel",
    "features.recipes.text": "Text:text Reader:text_column",
    "models.model": "Model:model Bag:bag",
    "models.single": "Single:single Outcomes:outcomes Constant:constant MemberUnits:member_units",
    "models.bounds": "Bounds:bounds CellBounds:cell_bounds",
    "models.forest": "Forest:forest Tree:",
    "models.scikit": "Estimator:estimator",
    "models.neural": "Net:net",
    "models.net.embeddings": "Curves:net_curves Levels:net_levels",
    "models.net.inputs": "Encoder:net_inputs Lookup:net_lookup Scale:net_scale",
    "models.net.layers": "Architecture:net_layers",
    "models.net.objective": "Objective:net_objective",
    "models.net.settings": "Settings:net_settings",
    "models.net.training": "Network:network",
    "usercode.frozen": "FrozenCode:code ModelWithCode:model_with_code",
}
_BOOSTERS = {
    "lightgbm": ("file",),
    "xgboost": ("file", "missing", "linear"),
    "catboost": ("file", "categorical", "is_regression", "params"),
}
_DATA = {  # by module, what pickles of arrays and of pandas' levels name
    "builtins": "bytearray set frozenset",
    "numpy": "ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "pandas": "CategoricalDtype Index RangeIndex StringDtype",
    "pandas.arrays": "ArrowStringArray",
    "pandas.core.indexes.base": "_new_Index",
    "pyarrow.lib": "_restore_array py_buffer type_for_alias",
}


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """A run.json."""
    if stored["format"] != 1:
        return stored
    python = stored["versions"]["python"].rpartition(".")[0]
    for member in (*stored["members"], *filter(None, (e["meta"] for e in stored["ensembles"]))):
        member["ingredients"] = {_INGREDIENTS[k]: v for k, v in member["ingredients"].items()}
        member["details"]["pickled_by"] = python
        _add_styles(member["details"].get("columns", []))
    _add_styles(stored["columns"])
    marks = {key: stored["config"]["data"].get(key) for key in ("decimal", "day_first")}
    return {"expected": None, "files": {"keeps_empty_rows": True}} | marks | stored


def _add_styles(columns: list[dict[str, Any]]) -> None:
    """Release 0.1.0 learnt only each column's kind and a date's order; the rest, files show."""
    for column in (column for column in columns if "day_first" in column):
        day_first = column.pop("day_first")
        column["style"] = {"day_first": day_first} if column["kind"] == "date" else None


def claims(store: Path) -> dict[Path, Any]:
    """Release 0.1.0 noted only where each output folder was."""
    return {
        file: {"output": read_json(file), "keys": None} for file in store.glob("outputs/*.json")
    }


def digests(
    folder: Path, stamps: dict[str, Any], has_copy: Callable[[Path], bool]
) -> dict[str, str]:
    """Release 0.1.0 knew its outputs by size and time alone, and a copy has new times.

    There, a file is taken as untouched if it has its size and arrived with the rest.
    """
    now = {name: found for name in stamps if (found := stamp(folder / name))}
    names = [name for name in now if now[name] == stamps[name]]
    if now and not names:
        arrived = min(time for _, time in now.values()) + _COPYING_NANOSECONDS
        sizes = {name: stamps[name][0] for name in now if stamps[name]}
        names = [n for n, (size, time) in now.items() if size == sizes.get(n) and time < arrived]
        if "submission.csv" in names and not has_copy(folder / "submission.csv"):
            names.remove("submission.csv")
    return {name: file_digest(folder / name) for name in names}


def rule_state(state: dict[str, Array]) -> dict[str, Array]:
    """Release 0.1.0 kept `rank_mean`'s sorted test predictions, and ranked in steps among them."""
    if (ordered := state.get("ordered")) is None:
        return state
    knots, ranks = (np.empty((*ordered.shape, 4)) for _ in range(2))
    for place in np.ndindex(ordered.shape[:2]):
        values = ordered[place].astype(float)
        below, up_to = (values.searchsorted(values, side) for side in ("left", "right"))
        padded = np.r_[-np.inf, values, np.inf]
        gap = np.minimum(values - padded[below], padded[up_to + 1] - values)
        room = np.minimum(abs(values) * _SAME_VALUE + 1e-30, gap / 8)
        room[room < 4 * np.spacing(abs(values))] = 0  # its neighbour differs in the last digit
        middle = (below + up_to) / 2
        below, up_to = np.where(room > 0, [below, up_to], middle)
        ranks[place] = np.column_stack([below, middle, middle, up_to]) / len(values)
        knots[place] = values[:, None] + np.outer(room, [-2, -1, 1, 2])
    flat = (*ordered.shape[:2], -1)
    knots = np.maximum.accumulate(knots.reshape(flat), axis=2)
    return state | {"knots": knots, "ranks": ranks.reshape(flat)}


def model(files: dict[str, bytes], trusted: bool, details: dict[str, Any]) -> bytes | None:
    """The archive in today's format, or None if it has that."""
    if _PICKLE not in files:
        return None
    import ensemble_cli.models.model  # noqa: F401  (it defines the tags)

    with archives.noticing_damage(*archives.REFUSALS):
        with plain.library_changes():
            loaded = _Unpickler(files, trusted, details.get("pickled_by", plain.PYTHON)).load()
        packed = archives.pack(_converted(loaded))
        archives.unpack(archives.read_files(packed), trusted)  # before it replaces the only copy
    return packed


class _Old:
    """Takes the attributes of a built-in class."""

    tag = ""


class _Unpickler(pickle.Unpickler):
    def __init__(self, files: dict[str, bytes], trusted: bool, python: str) -> None:
        super().__init__(io.BytesIO(archives.decompressed(files[_PICKLE])))
        self.files, self.trusted, self.python = files, trusted, python

    def persistent_load(self, name: str) -> NativeFile:
        return NativeFile(name.partition(".")[2], self.files[name])

    def find_class(self, module: str, name: str) -> Any:
        package, _, inner = module.partition(".")
        if package == "ensemble_cli":
            return _built_in(inner, name)
        if (module, name) == trees.NAME:
            return trees.Nodes
        if name in _DATA.get(module, "").split():
            return super().find_class(module, name)
        if found := plain.harmless(module, name):
            return found
        if not self.trusted:
            raise plain.UntrustedError
        if package == "cloudpickle" and self.python != plain.PYTHON:  # it holds bytecode
            raise plain.OtherPythonError(self.python)
        return super().find_class(module, name)


def _built_in(module: str, name: str) -> Any:
    if name != "_load":
        tag = dict(pair.split(":") for pair in _CLASSES[module].split())[name]
        return type(name, (_Old,), {"tag": tag})

    def booster(*arguments: Any) -> _Old:
        old = _Old()
        old.tag = module.removeprefix("models.")
        vars(old).update(zip(_BOOSTERS[old.tag], arguments, strict=True))
        return old

    return booster


def _converted(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(_converted, item))
    if type(item) is dict:
        return {key: _converted(value) for key, value in item.items()}
    if not isinstance(item, _Old):
        trees.renew(item, set())
        return item
    fields = {name: _converted(value) for name, value in vars(item).items() if name != "tag"}
    if not item.tag:  # a forest's tree
        return list(fields.values())
    if item.tag == "forest":
        return tags.BY_NAME["forest"].cls.of(fields["trees"], fields["rule"])  # type: ignore[attr-defined]
    fields.update(_changed(item.tag, fields))
    return tags.restored(item.tag, fields)


def _changed(tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The attributes that are new, or of another kind. Those that are gone are removed."""
    match tag:
        case "vocabulary":
            levels = {name: kind.categories.tolist() for name, kind in fields.pop("kinds").items()}
            return {"levels": levels, "keeps_new_levels": fields.get("keeps_new_levels", False)}
        case "counts" | "target_encoding":
            old = fields["tables"].items()
            tables = {k: (name, v.astype(float)) for name, (_, own) in old for k, v in own.items()}
            return {"levels": {name: levels for name, (levels, _) in old}, "tables": tables}
        case "text_column":
            return {"edges": {edge: list(words) for edge, words in fields["edges"].items()}}
        case "catboost":
            return {"loss": fields["params"]["loss_function"]}
        case "code":
            sources = fields["sources"].items()
            return {"sources": {n: (path, NativeFile("py", text)) for n, (path, text) in sources}}
    return {}
