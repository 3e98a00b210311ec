"""Which models run on a GPU."""

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.models import specs, type_of


def takes_option(spec: ModelSpec) -> bool:
    """Whether it could use a GPU, and names no device of its own."""
    core = specs.innermost(specs.settled(spec, 0)[0])
    return type_of(core.type).gpu and not core.device


def on_device(spec: ModelSpec, device: str, adapted: bool = True) -> ModelSpec:
    """If `adapted`, without the settings that the device refuses."""
    spec = type_of(spec.type).for_gpu(spec) if adapted and device == "cuda" else spec
    update = {"base": on_device(spec.base, device, False)} if spec.base else {"device": device}
    return spec.model_copy(update=update)
