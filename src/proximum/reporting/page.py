"""A report as one HTML page, or as JSON."""

import json
import math
from dataclasses import is_dataclass
from typing import Any

import jinja2
import numpy as np
import pandas as pd

import proximum
from proximum.core.display import counted
from proximum.reporting.analysis import LISTED, Report
from proximum.reporting.map_data import map_data
from proximum.reporting.number_formats import fixed, percent, shown

_SHOWN_COLUMNS = 12


def to_html(report: Report) -> str:
    """Return a page that holds its own styles, script and images, and escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("proximum.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "percent": percent,
        "count": counted,
        "shown": shown,
        "whole": "{:,}".format,
        "fixed": fixed,
    }
    study = report.study
    first = [study.target] if study.target else []
    inputs = [name for name in study.forest.columns if name in report.cells]
    columns = list(dict.fromkeys([*first, *inputs]))
    return environment.get_template("report.html").render(
        _sections(report),
        findings=report.findings,
        images=report.images,
        points=map_data(report),
        cells=report.cells[columns[:_SHOWN_COLUMNS]],
        n_hidden=max(0, len(columns) - _SHOWN_COLUMNS),
        listed=LISTED,
        seed=study.seed,
        version=proximum.__version__,
    )


def to_json(report: Report) -> str:
    """Return strict JSON, in which a number that is not defined is null."""
    content = {
        "version": proximum.__version__,
        "seed": report.study.seed,
        "findings": [finding._asdict() for finding in report.findings],
        **_sections(report),
        "rows": report.rows.to_dict("list"),
    }
    return json.dumps(_plain(content), indent=1, allow_nan=False) + "\n"


def _sections(report: Report) -> dict[str, object]:
    """Return the record of each section that the report has, by name."""
    return {name: record for name, record in vars(report.numbers).items() if record is not None}


def _plain(value: Any) -> Any:
    """Return `value` in the types that JSON has."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value
