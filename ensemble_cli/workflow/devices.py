"""Which models run on a GPU. Asking for one that is not there is an error, never a CPU run."""

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError
from ensemble_cli.models import specs, type_of
from ensemble_cli.workflow.session import Session


def placed(models: dict[str, ModelSpec], session: Session) -> dict[str, ModelSpec]:
    """With `--device` applied to the boosters that name no device of their own."""
    device = session.project.options.device
    if device == "cpu":
        return {
            name: on_device(spec, "cpu") if uses_gpu(spec) else spec
            for name, spec in models.items()
        }
    if device is None:
        return models
    # LightGBM's CUDA build crashed on categories, and gained little even on a million rows.
    able = set(find_gpus(session, models, "--device cuda")) - {"lightgbm"}
    if any(_core(spec).type == "lightgbm" and not _core(spec).device for spec in models.values()):
        session.listener.note("LightGBM models use the CPU, unless they say `device: cuda`.")
    declared = session.project.config.models
    return {
        name: (_moved if name in declared else on_device)(spec, "cuda")
        if _core(spec).type in able and not _core(spec).device
        else spec
        for name, spec in models.items()
    }


def require_gpus(models: dict[str, ModelSpec], session: Session) -> None:
    if wanting := {name: spec for name, spec in models.items() if uses_gpu(spec)}:
        able = find_gpus(session, wanting, f"Model {next(iter(wanting))}")
        for name, spec in wanting.items():
            if _core(spec).type not in able and not specs.uses_opencl(_core(spec)):
                problem = f"is cuda, but this build of {_core(spec).type} has no CUDA. Use cpu."
                raise SettingError(("models", name, "device"), problem)


def find_gpus(session: Session, models: dict[str, ModelSpec], asker: str) -> list[str]:
    from ensemble_cli.training import fitting

    types = sorted({_core(m).type for m in models.values() if type_of(_core(m).type).gpu})
    session.pool.gpus, able = session.pool.call(fitting.find_gpus, types)
    if not session.pool.gpus:
        hint = "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --device cpu."
        raise InputError(f"{asker} asks for a GPU, but none was found. {hint}")
    return list(able)


def _core(spec: ModelSpec) -> ModelSpec:
    return specs.innermost(specs.settled(spec, 0)[0])


def uses_gpu(spec: ModelSpec) -> bool:
    return _core(spec).device == "cuda"


def on_device(spec: ModelSpec, device: str) -> ModelSpec:
    """Without the settings that the device refuses. `blend` finds stored fits by this too."""
    unusable = specs.CPU_ONLY if (spec.type, device) == ("catboost", "cuda") else ()
    params = {name: value for name, value in spec.params.items() if name not in unusable}
    return _moved(spec.model_copy(update={"params": params}), device)


def _moved(spec: ModelSpec, device: str) -> ModelSpec:
    update = {"base": _moved(spec.base, device)} if spec.base else {"device": device}
    return spec.model_copy(update=update)
