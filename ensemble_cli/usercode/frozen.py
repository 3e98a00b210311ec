"""A stored model whose code imports modules as it predicts, with those modules as they were."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ensemble_cli.core.files import digest
from ensemble_cli.core.tags import NativeFile, stored

_lock = threading.RLock()  # `sys.modules` is everyone's, and two models may need two versions
_imported: dict[str, dict[str, ModuleType]] = {}


@stored("code", is_code=True)
@dataclass
class FrozenCode:
    """An import finder and loader. `sources` has each module's path and content."""

    sources: dict[str, tuple[str, NativeFile]]

    def _provides(self, name: str) -> bool:
        return name in self.sources or self._is_package(name)

    def _is_package(self, name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in self.sources)

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if not self._provides(name):
            return None
        loader: Any = self
        spec = ModuleSpec(name, loader, is_package=self._is_package(name))
        if (file := Path(self.sources.get(name, ("",))[0])).name == "__init__.py":
            spec.submodule_search_locations = [str(file.parent)]  # for its compiled modules
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self.sources:
            module.__file__, file = self.sources[module.__name__]
            exec(compile(file.content, module.__file__, "exec"), vars(module))

    @contextmanager
    def importable(self) -> Iterator[None]:
        with _lock:
            version, others = digest(self.sources), self._take_modules()
            sys.modules.update(_imported.get(version, {}))
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                _imported[version] = self._take_modules()
                sys.modules.update(others)

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if self._provides(name)}


@stored("model_with_code")
@dataclass
class ModelWithCode:
    model: Any
    code: FrozenCode

    @property
    def stages(self) -> list[int]:
        return []

    def predict(self, *arguments: Any) -> Any:
        with self.code.importable():
            return self.model.predict(*arguments)
