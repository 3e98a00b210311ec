"""The store's own note of each run: where its history is, and which fits it uses.

An output folder can be renamed or moved out of sight. Its runs' claims stay, and keep their fits.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ensemble_cli.core.files import read_json, relative, write_json
from ensemble_cli.store import migrations
from ensemble_cli.store.history import History, identity_of, keys_of


@dataclass(frozen=True)
class Claim:
    file: Path
    places: list[Path]  # of the output folder: if it moved with the store, and if it did not
    keys: set[str] | None  # None for a folder of release 0.1.0, which noted only the place
    from_dict: bool = False

    @property
    def run(self) -> str:
        return self.file.stem

    @property
    def output(self) -> Path:
        """The place beside the store comes first, so that a copied project uses its own."""
        return next((place for place in self.places if History(place).numbers()), self.places[0])


def place_of(output: Path, store: Path) -> list[str]:
    return [relative(output, store), str(output.resolve())]


def add_claim(store: Path, output: Path, record: dict[str, Any], from_dict: bool) -> None:
    claim = {"output": place_of(output, store), "keys": sorted(keys_of(record))}
    write_json(store / "claims" / f"{identity_of(record)}.json", claim | {"from_dict": from_dict})


def read_claims(store: Path) -> list[Claim]:
    claims = []
    records = {file: read_json(file) for file in store.glob("claims/*.json")}
    for file, record in sorted((records | migrations.claims(store)).items()):
        match record:
            case {"output": [str(near), str(far)], "keys": list() | None as keys}:
                places = [(store / near).resolve(), Path(far)]
                own = None if keys is None else set(keys)
                claims.append(Claim(file, places, own, bool(record.get("from_dict"))))
    return claims
