"""A report as one HTML page, or as JSON."""

import json
import math
from dataclasses import is_dataclass
from datetime import date

import jinja2
import numpy as np
import pandas as pd

import proximum
from proximum.core.display import counted, format_number
from proximum.reporting.contents import Contents
from proximum.reporting.map_data import map_data
from proximum.reporting.number_formats import fixed, p_value, percent, shown, with_minus
from proximum.reporting.scale_formats import Axis, ScaleFormat


def to_html(contents: Contents) -> str:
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
        "count": counted,
        "fixed": lambda value, digits=3: with_minus(fixed(value, digits)),
        "number": lambda value: with_minus(format_number(value, 3)) or "n/a",
        "p_value": p_value,
        "percent": lambda share: with_minus(percent(share)),
        "shown": shown,
        "whole": "{:,}".format,
    }
    environment.tests |= {
        "known": pd.notna,
        "omitted": lambda record: hasattr(record, "omitted"),
    }
    numbers, drawn = contents.numbers, contents.drawn
    # Globals, since the macros see nothing else.
    environment.globals |= {
        "scale": numbers.scale,
        "on_scale": ScaleFormat.of(numbers),
        "as_share": ScaleFormat(is_share=True, decimals=None),
        "bar_axis": Axis.of_bars,
        "has_map": drawn is not None,
    }
    return environment.get_template("report.html").render(
        vars(numbers),
        findings=contents.findings,
        images=contents.images,
        points=None if drawn is None else map_data(drawn, numbers),
        has_rows=contents.has_rows,
        seed=contents.seed,
        version=proximum.__version__,
    )


def to_json(contents: Contents) -> str:
    """Return strict JSON, in which a number that is not defined is null."""
    return json.dumps(to_dict(contents), indent=1, allow_nan=False) + "\n"


def to_dict(contents: Contents) -> dict[str, object]:
    """Return the sections of the JSON, in the types that JSON has."""
    sections = {
        "version": proximum.__version__,
        "seed": contents.seed,
        "findings": [finding._asdict() for finding in contents.findings],
        **vars(contents.numbers),
    }
    content = {name: _plain(record) for name, record in sections.items() if record is not None}
    if contents.rows is not None:
        content["rows"] = {name: _plain_column(column) for name, column in contents.rows.items()}
    return content


def _plain_column(column: pd.Series) -> object:
    """Return a column as a list. Numbers go all at once, since there may be millions."""
    values = column.to_numpy()
    if isinstance(column.dtype, np.dtype) and values.dtype.kind in "iuf":
        return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
    return _plain(column.tolist())


def _plain(value: object) -> object:
    """Return `value` in the types that JSON has. An id of any other type becomes text."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str | int | float) else str(value)
