"""The mean or the class shares of some values in each group of rows, with intervals."""

import numpy as np
import pandas as pd
from scipy import special

from proximum.types import Floats, Ints

_UPPER_TAIL = 0.975


def group_means(groups: Ints, n_groups: int, values: pd.Series) -> pd.DataFrame:
    """By group: the rows that have a value, their ``mean``, and its 95% interval.

    The interval is Wilson's for values that are all 0 or 1, and else Student's.
    """
    numbers = pd.Series(values.to_numpy(np.float64, na_value=np.nan))
    found = numbers.groupby(groups).agg(["count", "mean", "sem"]).reindex(range(n_groups))
    rows, mean = found["count"].fillna(0).to_numpy(), found["mean"].to_numpy()
    if numbers.dropna().isin([0, 1]).all():
        low, high = _wilson(mean, rows)
    else:
        reach = special.stdtrit(np.maximum(rows - 1, 1), _UPPER_TAIL) * found["sem"].to_numpy()
        low, high = mean - reach, mean + reach
    return pd.DataFrame({"rows": rows.astype(np.int64), "mean": mean, "low": low, "high": high})


def group_shares(groups: Ints, n_groups: int, values: pd.Series) -> pd.DataFrame:
    """By group and class: its rows, their ``share`` of the group, and Wilson's 95% interval."""
    classes = pd.Categorical(values).remove_unused_categories()
    n_classes, known = len(classes.categories), classes.codes >= 0
    cells = groups[known] * n_classes + classes.codes[known]
    counts = np.bincount(cells, minlength=n_groups * n_classes)
    rows = np.repeat(np.bincount(groups[known], minlength=n_groups), n_classes)
    share = counts / np.where(rows > 0, rows, np.nan)
    low, high = _wilson(share, rows)
    index = pd.MultiIndex.from_product([range(n_groups), classes.categories])
    return pd.DataFrame({"rows": counts, "share": share, "low": low, "high": high}, index)


def _wilson(share: Floats, rows: Floats | Ints) -> tuple[Floats, Floats]:
    z, n = special.ndtri(_UPPER_TAIL), np.maximum(rows, 1)
    centre = (share + z * z / (2 * n)) / (1 + z * z / n)
    reach = z * np.sqrt(share * (1 - share) / n + (z / (2 * n)) ** 2) / (1 + z * z / n)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)
