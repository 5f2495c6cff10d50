"""With rows=False, no value of any single row is in the page or the JSON."""

import json

import numpy as np
import pandas as pd
import pytest
from report_cases import booster

import proximum
from proximum.reporting.page import to_html, to_json
from proximum.reporting.rounding import blurred


def table(seed, n=400):
    """Rows whose numbers are all their own, with labels and a group that one row has."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "pay": rng.choice(np.arange(300_001, 900_000, 10), n, replace=False),
            "debt": rng.integers(100, 999, n) + rng.integers(10, 99, n) / 100 + 0.007,
            "job": pd.Categorical([*rng.choice(["clerk", "cook"], n - 2), "secret a", "secret b"]),
        },
        index=[f"secret {seed}.{row}" for row in range(n)],
    )
    y = X["pay"] / 7 + 90 * X["debt"] + 40_000 * (X["job"] != "cook")
    return X, y.round(2).rename("limit")


def leaves_of(value):
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(part)
    else:
        yield value


def test_no_value_of_a_single_row_is_written():
    (X, y), (later, _) = table(0), table(1)
    model, second = booster(X, y, min_child_samples=2), booster(X, y, n_trees=10)
    faith = ["secret faith", *np.resize(["a", "b"], len(X) - 1)]
    options = {"audit": {"faith": faith, "pay": X["pay"]}, "against": second, "new": later}
    contents = proximum.report(model, X, y, rows=False, **options)._contents
    numbers = json.loads(to_json(contents))
    written = to_html(contents).replace(contents.images.get("trees", "data:"), "")
    written += json.dumps([leaf for leaf in leaves_of(numbers) if isinstance(leaf, str)])
    assert "secret" not in written
    assert "heatmap" not in contents.images
    assert "rows" not in numbers

    own = pd.concat([X["pay"], X["debt"].round(3), later["pay"], later["debt"].round(3), y])
    assert [value for value in own if f"{value:.10g}" in written.replace(",", "")] == []
    figures = np.array([leaf for leaf in leaves_of(numbers) if type(leaf) in (int, float)])
    single = np.r_[own, model.predict(X), second.predict(X), model.predict(later)]
    assert not np.isclose(figures[:, None], single, rtol=1e-9).any()

    groups = numbers["segments"]["groups"]
    assert len(groups) == 8
    assert min(group["n_rows"] for group in groups) >= 10
    # Were the lone row left out, the totals would give it away.
    assert sum(group["n_rows"] for group in numbers["audit"][0]["groups"]) == len(X)


@pytest.mark.parametrize("seed", range(20))
def test_a_rounded_threshold_parts_the_rows_as_it_says(seed):
    rng = np.random.default_rng(seed)
    values = pd.Series(rng.standard_t(2, 300).round(rng.integers(4)) * 10.0 ** rng.integers(-4, 5))
    values = values.map(lambda value: float(f"{value:.12g}"))
    rounded = blurred(values)
    assert rounded.nunique() > 2
    for threshold in rounded.unique():
        assert (rounded <= threshold).equals(values <= threshold)


def test_dates_are_rounded_to_the_end_of_a_period():
    dates = pd.Series(pd.date_range("2020-01-01 08:30", periods=200, freq="2D", tz="UTC"))
    assert blurred(dates).dt.is_month_end.all()
