"""Stored models, loaded to predict new rows."""

from typing import Any

from ensemble_cli.core.errors import InputError, RunError
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.models.base import NativeFile
from ensemble_cli.store import archives
from ensemble_cli.store.fits import Store
from ensemble_cli.store.members import Member, Part


def load_parts(member: Member, store: Store) -> list[tuple[Part, Any]]:
    is_recalled = "folds" in member.details

    def load(part: Part) -> tuple[Part, Any]:
        path = store.model_path(part.key)
        if not path.is_file():
            hint = "Run again with `keep_models: true`."
            raise InputError(
                f"{member.name} cannot predict: its models are not in the store. {hint}"
            )
        try:
            return part, archives.unpack(path.read_bytes(), NativeFile)
        except archives.DamagedModelError:
            store.distrust_models()
            again = "Running its own run's resolved.yaml" if is_recalled else "`ensemble run`"
            problem = f"A model of {member.name} is damaged."
            raise RunError(f"{problem} {again} rebuilds every damaged one.") from None
        except OSError as error:
            problem = f"Cannot read {path}, a model of {member.name}: {error.strerror or error}."
            raise RunError(f"{problem} It is kept; fix that and try again.") from None
        except (ImportError, AttributeError) as error:
            hint = "Install the versions in run.json, or run again."
            raise RunError(f"{member.name} cannot be loaded here: {error}. {hint}") from None

    # The first one alone, since it imports the model's library.
    return [load(member.predicting[0]), *in_threads(load, member.predicting[1:])]
