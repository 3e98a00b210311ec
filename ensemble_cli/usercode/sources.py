"""The user's modules that an import path needs, found without running any of them.

The store's keys need them before training. So where code edits `sys.path`, or computes a module's
name, every module that it may mean counts: too many cost a retraining, too few a stale result.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ensemble_cli.usercode import places
from ensemble_cli.usercode.outline import Outline, outline


@dataclass(frozen=True, order=True)
class Source:
    name: str
    file: Path

    @property
    def is_package(self) -> bool:
        return self.file.name == "__init__.py"

    def outline(self) -> Outline:
        package = self.name if self.is_package else self.name.rpartition(".")[0]
        return outline(self.file.read_bytes(), package)


@dataclass
class Code:
    """`sources` has, under each name, first the one that an import most likely means."""

    path: str
    folder: Path
    sources: dict[Source, Outline] = field(default_factory=dict)
    guessed: set[Source] = field(default_factory=set)  # only a computed import can reach them

    def __post_init__(self) -> None:
        self._follow_imports()
        certain = dict(self.sources)
        if any(found.computes_imports for found in certain.values()):
            self._add(list(self._reachable()))
            self._follow_imports()
        self.guessed = self.sources.keys() - certain.keys()

    @property
    def imported(self) -> set[str]:
        return {self.path}.union(*(found.imports for found in self.sources.values()))

    @property
    def imports_late(self) -> bool:
        """Whether it may import one of its modules while it predicts."""
        own = {source.name.partition(".")[0] for source in self.sources}
        return any(
            found.computes_imports or any(name.partition(".")[0] in own for name in found.late)
            for found in self.sources.values()
        )

    def _add(self, sources: list[Source]) -> bool:
        new = {s: s.outline() for s in sources if s not in self.sources}
        self.sources |= new
        return bool(new)

    def _follow_imports(self) -> None:
        while self._add(list(self._named(self.imported))):
            pass

    def _named(self, names: set[str]) -> Iterator[Source]:
        usual, added = [Path(place).absolute() for place in sys.path], self._added_folders()
        others = list(places.folders_under(self.folder)) if added else []
        names = places.with_packages(self._with_stars(names))
        for name in sorted(filter(places.may_be_own, names)):
            files = [places.find(name, path) for path in (usual, *([p] for p in added))]
            files = files if any(files) else [places.find(name, [place]) for place in others]
            yield from (Source(name, file) for file in files if file)

    def _with_stars(self, names: set[str]) -> set[str]:
        """`from a import *` imports the modules in its `__all__`."""
        stars = {name[:-2] for name in names if name.endswith(".*")}
        listed = ((s.name, found.words) for s, found in self.sources.items() if s.name in stars)
        return names | {f"{package}.{word}" for package, words in listed for word in words}

    def _added_folders(self) -> list[Path]:
        """Those that the code may put on `sys.path`."""
        editors = [source for source, found in self.sources.items() if found.edits_path]
        starts = self._around(editors)
        return [*sorted(self._named_folders(starts)), *sorted(starts)] if editors else []

    def _around(self, sources: list[Source]) -> set[Path]:
        above = (folder for source in sources for folder in source.file.parents[:3])
        return {self.folder, Path.cwd(), *above}

    def _named_folders(self, starts: set[Path]) -> set[Path]:
        return places.named_folders(starts, self._words())

    def _words(self) -> set[str]:
        return set().union(*(found.words for found in self.sources.values()))

    def _reachable(self) -> Iterator[Source]:
        """By a computed import: what the code's text names, and the modules around it."""
        yield from self._named(self._words())
        loaders = [source for source, found in self.sources.items() if found.computes_imports]
        starts = self._around(loaders)
        near = {*places.folders_under(self.folder), *(self._named_folders(starts) - starts)}
        for source in loaders:
            near.update(places.folders_under(source.file.parent))
        files = {file for folder in near for file in folder.glob("*.py")}
        files |= {start / w for start in starts for w in self._words() if w.endswith(".py")}
        roots = [self.folder.resolve(), *(s.file.parents[s.name.count(".")] for s in loaders)]
        for file in sorted({file.resolve() for file in files if file.is_file()}):
            yield from (Source(name, file) for name in _names_of(file, roots))


def _names_of(file: Path, roots: list[Path]) -> set[str]:
    """From each root above it, and from its own folder."""
    module = file.parent if file.name == "__init__.py" else file.with_suffix("")
    above = [root for root in roots if root in module.parents]
    return {module.name, *(".".join(module.relative_to(root).parts) for root in above)}
