"""What `--device` means for each model."""

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.ensemble.graph import ModelNode
from ensemble_cli.models import specs, type_of
from ensemble_cli.training.trainer import Trainer


def placed(node: ModelNode, device: str | None, trainer: Trainer) -> ModelSpec:
    """With `--device` applied."""
    if device == "cpu" and specs.wants_gpu(node.spec):
        return specs.on_device(node.spec, device)
    if device != "cuda":
        return node.spec
    trainer.require_gpu("--device cuda")
    if not specs.takes_device(node.spec):
        return node.spec
    core = specs.innermost(node.spec)
    if kept := type_of(core.type).kept_from_gpu(core):
        trainer.listener.note(f"{kept} use the CPU, unless they say `device: cuda`.")
    elif trainer.can_use_gpu(node.spec, "--device cuda"):
        return specs.on_device(node.spec, device, adapted=not (node.declared or node.trial))
    return node.spec
