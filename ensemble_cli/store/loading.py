"""Stored models, loaded to predict new rows."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ensemble_cli.core.errors import InputError, RunError
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.store import archives, migrations
from ensemble_cli.store.fits import Store
from ensemble_cli.store.models import StoredFit, StoredModel
from ensemble_cli.store.plain import PYTHON, OtherPythonError, UntrustedError


class UntrustedModelError(InputError):
    pass


def load_fits(store: Store, model: StoredModel, trusted: bool, shared: dict[str, Any]) -> list[Any]:
    def load(fit: StoredFit) -> Any:
        if not (path := store.model_path(fit.key)).is_file():
            hint = "Run again with `keep_models: true`."
            raise InputError(
                f"{model.name} cannot predict: its models are not in the store. {hint}"
            )
        try:
            with explaining_refusals(model.name):
                return archives.unpack(_current(store, model, fit, trusted), trusted, path, shared)
        except archives.DamagedModelError:
            store.distrust_models()
            again = "Running its own run's resolved.yaml" if model.is_recalled else "`ensemble run`"
            problem = f"A model of {model.name} is damaged."
            raise RunError(f"{problem} {again} rebuilds every damaged one.") from None
        except OSError as error:
            problem = f"Cannot read {path}, a model of {model.name}: {error.strerror or error}."
            raise RunError(f"{problem} It is kept; fix that and try again.") from None

    first, *rest = model.predicting
    return [load(first), *in_threads(load, rest)]  # the first may import a library


def _current(store: Store, model: StoredModel, fit: StoredFit, trusted: bool) -> dict[str, bytes]:
    files = archives.read_files(store.model_path(fit.key))
    if (packed := migrations.model(files, trusted, model.details)) is None:
        return files
    with suppress(OSError):  # a store that cannot be written to is converted each time
        store.mark_format()
        store.put_model(fit.key, packed)
    return archives.read_files(packed)


@contextmanager
def explaining_refusals(name: object) -> Iterator[None]:
    try:
        yield
    except UntrustedError:
        problem = f"{name} holds a class that is not built in, and loading it runs that code."
        hint = "If you trust where it came from, pass --trust (in Python, trust=True)."
        raise UntrustedModelError(f"{problem} {hint}") from None
    except OtherPythonError as error:
        problem = f"{name} holds your own class, stored by Python {error}; this is {PYTHON}."
        raise RunError(f"{problem} Use Python {error}, or train it again here.") from None
    except (ImportError, AttributeError) as error:
        hint = "Install the libraries' versions that it was trained with, or train it again."
        raise RunError(f"{name} cannot be loaded here: {error}. {hint}") from None
