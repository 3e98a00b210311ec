"""Objects as JSON and arrays, and back. Reading them builds only what is tagged or listed here."""

import copyreg
import importlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import IO, Any

import cloudpickle
import numpy as np

from ensemble_cli.core import tags
from ensemble_cli.core.files import digest
from ensemble_cli.core.tags import NativeFile
from ensemble_cli.store import trees

PYTHON = "{}.{}".format(*sys.version_info)
_ALIGNMENT = 64
_COLLECTIONS = {"tuple": tuple, "set": set}
_HARMLESS = {
    "copyreg.__newobj__": copyreg.__newobj__,  # type: ignore[attr-defined]
    "functools.partial": partial,
    "builtins.slice": slice,
    "builtins.range": range,
    "builtins.float": float,
    "numpy.dtype": np.dtype,
    **{f"numpy.{kind.__name__}": kind for kind in (np.float32, np.float64, np.int64, np.uint8)},
}
# Beside estimators, the modules of the parts that scikit-learn builds them from.
_SCIKIT_PARTS = (
    *("_loss", "tree._tree", "neighbors._kd_tree", "neighbors._ball_tree", "utils._bunch"),
    *("metrics._dist_metrics", "ensemble._hist_gradient_boosting.predictor"),
    *("neural_network._stochastic_optimizers", "gaussian_process.kernels"),
)


class UntrustedError(Exception):
    """The model holds code, and the user has not agreed to run it."""


class OtherPythonError(Exception):
    """The model holds code that only this version of Python, its argument, can load."""


def harmless(module: str, name: str) -> Any:
    """The class or function of that name if calling it can only compute, or else None."""
    if not module.startswith("sklearn.") or not name.isidentifier():
        return _HARMLESS.get(f"{module}.{name}")
    from sklearn.base import BaseEstimator

    found = getattr(importlib.import_module(module), name)
    is_estimator = isinstance(found, type) and issubclass(found, BaseEstimator)
    is_part = module.removeprefix("sklearn.").startswith(_SCIKIT_PARTS) or name == "check_array"
    is_at_home = getattr(found, "__module__", "") == module
    return found if is_at_home and (is_estimator or is_part) else None


@dataclass
class Writer:
    """A document is a tree of JSON, and the place at which its arrays begin in `arrays`."""

    arrays: IO[bytes]
    documents: dict[str, tuple[int, Any]] = field(default_factory=dict)
    files: list[NativeFile] = field(default_factory=list)
    _buffers: list[Any] = field(default_factory=list)
    _size: int = 0
    _named: dict[int, str] = field(default_factory=dict)

    def document(self, item: Any) -> str:
        """Returns its name, which is a digest of its content."""
        if id(item) not in self._named:
            outer, (self._buffers, self._size) = (self._buffers, self._size), ([], 0)
            tree = self._tagged(item)
            name = self._named[id(item)] = digest(tree, *self._buffers)
            if name not in self.documents:
                self.documents[name] = self.arrays.tell(), tree
                for buffer in self._buffers:
                    self.arrays.write(buffer)
                    self.arrays.write(bytes(-len(buffer) % _ALIGNMENT))
            self._buffers, self._size = outer
        return self._named[id(item)]

    def _encode(self, item: Any) -> Any:
        kind = type(item)
        if item is None or kind in (str, int, float, bool):
            return item
        if kind is list:
            return list(map(self._encode, item))
        if kind is dict:
            return {"dict": [self._encode(list(item)), self._encode(list(item.values()))]}
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self._encode(list(item))}
        if kind is np.ndarray:
            return self._array(item)
        if isinstance(item, np.generic) and item.dtype.kind in "biufU":
            return {"scalar": [item.dtype.str, item.item()]}
        if kind is NativeFile:
            self.files.append(item)
            return {"file": [len(self.files) - 1, digest(item.content)]}
        if tag := tags.BY_CLASS.get(kind):
            return {"document": self.document(item)} if tag.shared else self._tagged(item)
        return self._of_library(item)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.hasobject:
            return {"objects": [array.shape, self._encode(array.ravel().tolist())]}
        order: Any = "F" if np.isfortran(array) else "C"  # BLAS rounds by it
        start, content = self._size, array.ravel(order).view(np.uint8)
        self._buffers.append(content)
        self._size += len(content) + -len(content) % _ALIGNMENT
        return {"array": [array.shape, np.lib.format.dtype_to_descr(array.dtype), start, order]}

    def _tagged(self, item: Any) -> Any:
        fields = {}
        for name, value in tags.fields_of(item).items():
            count, size = len(self._buffers), self._size
            try:
                fields[name] = self._encode(value)
            except (UntrustedError, RecursionError):  # it holds a class of the user's
                self._buffers[count:], self._size = [], size
                file = NativeFile("pickle", cloudpickle.dumps(value, protocol=4))
                fields[name] = {"pickle": [PYTHON, self._encode(file)]}
        return {"tag": [tags.BY_CLASS[type(item)].name, fields]}

    def _of_library(self, item: Any) -> Any:
        if isinstance(item, np.random.RandomState | np.random.Generator):
            return None  # only training draws from it
        if isinstance(item, type | FunctionType | BuiltinFunctionType) or _is_compiled(item):
            if harmless(item.__module__ or "", item.__qualname__) is not item:
                raise UntrustedError
            return {"name": [item.__module__, item.__qualname__]}
        self._of_library(np.dtype if isinstance(item, np.dtype) else type(item))
        function, arguments, state, *_ = parts = [*item.__reduce_ex__(4), None]
        if any(parts[3:]):
            raise UntrustedError
        return {"call": self._encode([function, arguments, state])}


def _is_compiled(item: Any) -> bool:
    return type(item).__name__ == "cython_function_or_method"


@dataclass
class Reader:
    documents: dict[str, Any]
    arrays: Any  # a writable buffer
    files: list[NativeFile]
    trusted: bool
    loaded: dict[str, Any]  # documents by name, also those of other archives
    _start: int = 0

    def document(self, name: str) -> Any:
        if name not in self.loaded:
            outer, (self._start, tree) = self._start, self.documents[name]
            self.loaded.setdefault(name, self._decode(tree))
            self._start = outer
        return self.loaded[name]

    def _decode(self, tree: Any) -> Any:
        if type(tree) is not dict:
            return list(map(self._decode, tree)) if type(tree) is list else tree
        match next(iter(tree.items())):
            case "array", [shape, kind, start, order]:
                kind = np.lib.format.descr_to_dtype(kind)
                if kind.hasobject:
                    raise ValueError("an array holds pointers")
                return np.ndarray(shape, kind, self.arrays, self._start + start, order=order)
            case "dict", [keys, values]:
                return dict(zip(self._decode(keys), self._decode(values), strict=True))
            case "tuple" | "set" as kind, items:
                return _COLLECTIONS[kind](self._decode(items))
            case "scalar", [kind, value]:
                return np.dtype(kind).type(value)
            case "objects", [shape, items]:
                return np.fromiter(self._decode(items), object).reshape(shape)
            case "file", [place, _]:
                return self.files[place]
            case "document", name:
                return self.document(name)
            case "tag", [name, fields]:
                self._require_trust(tags.BY_NAME[name].is_code)
                return tags.restored(name, {key: self._decode(v) for key, v in fields.items()})
            case "name", [module, name] if found := harmless(module, name):
                return trees.Nodes if (module, name) == trees.NAME else found
            case "call", parts:
                return _built(*self._decode(parts))
            case "pickle", [python, file]:
                self._require_trust(True)
                if python != PYTHON:
                    raise OtherPythonError(python)
                with library_changes():
                    return pickle.loads(self._decode(file).content)
        raise ValueError(f"it holds the unknown item {tree!r:.60}")

    def _require_trust(self, is_code: bool) -> None:
        if is_code and not self.trusted:
            raise UntrustedError


def _built(function: Any, arguments: tuple[Any, ...], state: Any) -> Any:
    with library_changes():
        item = function(*arguments)
        if state is not None:
            (item.__setstate__ if hasattr(item, "__setstate__") else vars(item).update)(state)
        trees.renew(item, set())
    return item


@contextmanager
def library_changes() -> Iterator[None]:
    """The checksums held, so an object that cannot be rebuilt is from another version."""
    try:
        yield
    except (TypeError, ValueError, KeyError) as error:
        raise ImportError(f"a library's classes have changed ({error})") from None
