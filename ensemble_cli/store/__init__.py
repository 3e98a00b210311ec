"""What is kept between runs: fits by content, and the history of runs."""

from ensemble_cli.core.errors import InputError

FORMAT = 2


def check_format(found: object, where: object) -> None:
    if isinstance(found, int) and found > FORMAT:
        problem = (
            f"{where} has format {found}, from a newer release; this one reads up to {FORMAT}."
        )
        raise InputError(f"{problem} Upgrade ensemble-cli.")
