"""Rendering of a report as one self-contained HTML file."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from studio import __version__
from studio.dataset.files import write_atomic
from studio.evaluation.reports.elements import Chart, Gallery, Report, Table, ThresholdSweep
from studio.resource_files import read_resource_text

_ELEMENT_TYPES = {Table: "table", Chart: "chart", Gallery: "gallery", ThresholdSweep: "sweep"}


def write_html(report: Report, path: Path) -> None:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = environment.from_string(read_resource_text("reports", "report.html"))
    page = template.render(report=report, version=__version__, element_types=_ELEMENT_TYPES, zip=zip)
    write_atomic(path, page.encode(errors="replace"))
