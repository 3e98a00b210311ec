"""report.html: one page that works offline."""

from ensemble_cli.outputs.report.findings import Findings
from ensemble_cli.outputs.report.page import render, with_explanation

__all__ = ["Findings", "render", "with_explanation"]
