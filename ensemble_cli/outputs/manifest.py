"""outputs.json: the files of an output folder that a run wrote, and what they were made from."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ensemble_cli.core.files import file_digest, is_plain_file, read_json, stamp, write_json
from ensemble_cli.store import migrations
from ensemble_cli.store.history import ARRAYS, RECORD, History

MANIFEST = "outputs.json"
SUBMISSIONS = "submissions"
OOF, REPORT = "oof.csv", "report.html"
IMPORTANCE, EXPLANATION = "importance.csv", "explanation.json"  # which only `explain` writes
OUTPUT_NAMES = (
    *(f"{name}.csv" for name in ("submission", "metrics", "weights", "diversity", "correlations")),
    *(f"meta_{rows}.{kind}" for rows in ("train", "test") for kind in ("csv", "parquet")),
    *(OOF, REPORT, "resolved.yaml", ARRAYS, RECORD),
)
_SUBMISSION = re.compile(SUBMISSIONS + r"/[^/\\:\0]+\.csv")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    stamps: dict[str, Any]
    digests: dict[str, str]
    identities: dict[str, Any]  # for each part of the output, its digest and its files

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """None if there is none of ours. Names that no output can have are ignored."""
        record: Any = read_json(folder / MANIFEST) if is_plain_file(folder / MANIFEST) else None
        match record:
            case {"files": dict(files), "identities": dict(identities)}:
                stamps = {name: files[name] for name in files if _is_output(folder, name)}
                digests = record.get("digests") or migrations.digests(
                    folder, stamps, History(folder).holds
                )
                return cls(folder, stamps, digests, identities)
        return None

    def write(self) -> None:
        record = {"files": self.stamps, "digests": self.digests, "identities": self.identities}
        write_json(self.folder / MANIFEST, record)

    def plus(self, files: dict[str, Path]) -> "Manifest":
        """With more files, which last as long as all the others stand."""
        identities = dict(self.identities)
        if "all" in identities:
            made_from, names = identities["all"]
            identities["all"] = made_from, list(dict.fromkeys([*names, *files]))
        stamps = self.stamps | {name: stamp(file) for name, file in files.items()}
        digests = self.digests | {name: file_digest(file) for name, file in files.items()}
        return Manifest(self.folder, stamps, digests, identities)

    def wrote(self, name: str) -> bool:
        """Whether the file holds what the run put in it, wherever the folder has been since."""
        path = self.folder / name
        listed = name in self.stamps and is_plain_file(path)
        return listed and file_digest(path) == self.digests.get(name)

    def current(self, part: str, identity: str) -> list[str]:
        """The files of this part of the output, if made from the same things and untouched."""
        made_from, names = self.identities.get(part, (None, []))
        return names if made_from == identity and all(map(self._is_intact, names)) else []

    def _is_intact(self, name: str) -> bool:
        """The stamp spares an unchanged rerun from reading every output."""
        if name not in self.stamps or name not in self.digests:
            return False
        return stamp(self.folder / name) == self.stamps[name] or self.wrote(name)


def _is_output(folder: Path, name: str) -> bool:
    if _SUBMISSION.fullmatch(name):
        return not (folder / SUBMISSIONS).is_symlink()
    return name in (*OUTPUT_NAMES, IMPORTANCE, EXPLANATION)
