"""A proximity, one class at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from proximum import runtime
from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.geometry.gower import comparable
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Rows

T = TypeVar("T")


def by_class(
    task: Callable[[Form], T], prox: Proximity, y: ByRow | None, job: str
) -> list[tuple[Any, Rows, T]]:
    """Return each class, its rows and the task's result on the matrix among them.

    Without `y` all rows are one class.
    """
    groups, levels = [np.arange(len(prox))], [None]
    if y is not None:
        groups, levels = prox._matcher().groups(y, "y")
    if len(groups) > max(20, len(prox) / 2):
        raise ValueRefusal(
            f"`y` has {len(groups):,} values in {len(prox):,} rows, so it does not hold classes.",
            "Leave it out, or cut it into bands with pandas.qcut.",
        )

    def of_class(level: Any, rows: Rows) -> tuple[Any, Rows, T]:
        part = replace(prox, _form=prox._form.subset(rows)) if len(groups) > 1 else prox
        part._require_defined(job)
        return level, rows, task(comparable(part))

    return runtime.in_parts(of_class, zip(levels, groups, strict=True), list(map(len, groups)))
