"""The report: a run as one HTML page. `page` and `charts` know nothing of runs, and serve other pages too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..evidence import Evidence
from . import circuits, closed_loop, models, origins, study
from .page import Section, page

if TYPE_CHECKING:
    from ..run import Run


def render(run: Run) -> str:
    """Of whatever the run holds now."""
    evidence = Evidence(run)
    sections = {
        "Verdict": models.verdict,
        "Accuracy and size": models.accuracy,
        "Closed loop": closed_loop.results,
        "The study": study.comparison,
        "Circuits": circuits.hardware,
        "QNN training": circuits.training,
        "Data": origins.data,
        "Agent": origins.agent,
        "Provenance": origins.provenance,
    }
    return page(run.name, origins.outline(evidence), [Section(title, of(evidence)) for title, of in sections.items()])
