"""A run's members, and what became of those that it lacks."""

from dataclasses import dataclass, field

from ensemble_cli.core.predictions import Predictions
from ensemble_cli.ensemble.lineup import Candidate, Ensemble
from ensemble_cli.ensemble.stack import Nested
from ensemble_cli.store.members import Member
from ensemble_cli.workflow.roster import Roster
from ensemble_cli.workflow.train import Trainer


@dataclass
class Team:
    trainer: Trainer
    roster: Roster
    candidates: dict[str, Candidate] = field(default_factory=dict)
    predictions: dict[str, Predictions] = field(default_factory=dict)
    records: dict[str, Member] = field(default_factory=dict)  # those with fits in the store
    declared_ensembles: list[Ensemble] | None = None
    nested: dict[str, Nested] = field(default_factory=dict)
    suspects: list[str] = field(default_factory=list)  # imported members that look in-sample

    @property
    def failed(self) -> dict[str, str]:
        """Declared models only: a run goes on without a built-in member."""
        failed = self.trainer.outcome.failed
        return {name: why for name, why in failed.items() if name not in self.roster.built_in}

    @property
    def left_out(self) -> dict[str, str]:
        return self.trainer.outcome.skipped | self.trainer.outcome.failed
