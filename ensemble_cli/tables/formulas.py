"""Users' text in the tables that people open, kept from running as a spreadsheet formula."""

import re

# Text that already has the mark gets another, so that removing one always gives it back.
_FORMULA = re.compile(r"'*\s*[-=+@\t\r].*", re.DOTALL)
_NUMBER = re.compile(r"[-+]\d*\.?\d+")


def defused(cell: object) -> object:
    risky = isinstance(cell, str) and _FORMULA.fullmatch(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
