"""A report as one HTML page, or as JSON."""

import json
import math
from typing import Any

import jinja2
import numpy as np
import pandas as pd

import proximum
from proximum.reporting.analysis import LISTED, Report
from proximum.reporting.findings import count, percent
from proximum.reporting.kinds import shown
from proximum.reporting.points import points

_SHOWN_COLUMNS = 12


def to_html(report: Report) -> str:
    """The page holds its own styles, script and images, and escapes all that it is given."""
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
        "count": count,
        "shown": shown,
        "whole": "{:,}".format,
        "fixed": lambda value, digits=3: "n/a" if pd.isna(value) else f"{value:,.{digits}f}",
    }
    study = report.study
    first = [study.target] if study.target else []
    columns = list(dict.fromkeys([*first, *study.forest.columns]))
    return environment.get_template("report.html").render(
        report.numbers,
        findings=report.findings,
        images=report.images,
        points=points(report),
        cells=study.table[columns[:_SHOWN_COLUMNS]],
        n_hidden=max(0, len(columns) - _SHOWN_COLUMNS),
        listed=LISTED,
        seed=study.seed,
        version=proximum.__version__,
    )


def to_json(report: Report) -> str:
    """Strict JSON: a number that is not defined is null."""
    content = {
        "version": proximum.__version__,
        "seed": report.study.seed,
        "findings": [finding._asdict() for finding in report.findings],
        **report.numbers,
        "rows": report.rows.to_dict("list"),
    }
    return json.dumps(_plain(content), indent=1, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value
