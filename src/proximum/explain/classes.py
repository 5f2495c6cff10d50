"""A proximity, one class at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.geometry.gower import comparable
from proximum.types import Rows


def by_class(prox: Proximity, y: Any, job: str) -> Iterator[tuple[Any, Rows, Form]]:
    everyone = [np.arange(len(prox))], [None]
    groups, levels = everyone if y is None else prox._matcher().groups(y, "y")
    if len(groups) > max(20, len(prox) / 2):
        raise ValueError(
            f"`y` has {len(groups):,} values in {len(prox):,} rows, so it does not hold classes. "
            "Leave it out, or cut it into bands with pandas.qcut."
        )
    for rows, level in zip(groups, levels, strict=True):
        part = replace(prox, _form=prox._form.subset(rows)) if len(groups) > 1 else prox
        part._require_defined(job)
        yield level, rows, comparable(part)
