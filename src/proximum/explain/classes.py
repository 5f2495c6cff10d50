"""A proximity, one class at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.geometry.gower import comparable
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Rows


def by_class(prox: Proximity, y: ByRow | None, job: str) -> Iterator[tuple[Any, Rows, Form]]:
    """Yield each class, its rows and the matrix among them. Without `y` all rows are one class."""
    if y is None:
        prox._require_defined(job)
        yield None, np.arange(len(prox)), comparable(prox)
        return
    groups, levels = prox._matcher().groups(y, "y")
    if len(groups) > max(20, len(prox) / 2):
        raise ValueRefusal(
            f"`y` has {len(groups):,} values in {len(prox):,} rows, so it does not hold classes.",
            "Leave it out, or cut it into bands with pandas.qcut.",
        )
    for rows, level in zip(groups, levels, strict=True):
        part = replace(prox, _form=prox._form.subset(rows)) if len(groups) > 1 else prox
        part._require_defined(job)
        yield level, rows, comparable(part)
