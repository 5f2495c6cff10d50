import numpy as np
import pandas as pd
import pytest
from explained_models import loan_forest, loans, model_and_rows
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import proximum
from proximum import as_proximity


def draw(*arguments, **options):
    figure = Figure(figsize=(8, 6), layout="constrained")
    ax = proximum.plot(*arguments, ax=figure.add_subplot(), **options)
    figure.draw_without_rendering()
    return ax


def texts(ax):
    return " ".join(" ".join(text.get_text() for text in ax.findobj(Text)).split())


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


@pytest.mark.parametrize("name", ["lightgbm", "xgboost dart", "boosting", "adaboost"])
def test_segments_show_their_conditions_sizes_and_outputs(name):
    model, X, _ = model_and_rows(name)
    found = proximum.segments(as_proximity(model, X), X, k=4)
    shown = texts(draw(found))
    assert all(f"{share:.1%}" in shown for share in found.table["share"])
    assert all(child.condition in shown for child in found._tree.children)
    assert ("mean " in shown) == (name != "adaboost")


def test_of_many_classes_those_that_stand_out_get_the_colours():
    X = pd.DataFrame({"x": np.minimum(np.arange(400) // 10, 20)})
    model = RandomForestClassifier(5, random_state=0).fit(X, X["x"].map("kind {:02}".format))
    key = draw(proximum.segments(as_proximity(model, X), X, k=2)).get_legend()
    assert [text.get_text() for text in key.get_texts()][-2:] == ["kind 20", "11 more"]


def test_a_contrast_is_bars_by_column():
    X, y = loans()
    found = proximum.contrast(as_proximity(loan_forest(), X), y > 0)
    left, right = draw(found).child_axes
    assert [label.get_text() for label in left.get_yticklabels()] == list(found.index)
    assert_allclose(widths(left), found["separation"])
    assert_allclose(widths(right), found["output_gap"])
    assert_allclose(widths(draw(found.iloc[:2, :2])), found["separation"][:2])


def test_a_shift_shows_where_the_rows_went():
    prox, new = as_proximity(loan_forest(), loans()[0]), loans(300, 1)[0]
    found = proximum.shift(prox, new.assign(income=new["income"] + 12), rng=0)
    ax = draw(found)
    assert "A large shift" in ax.get_title()
    assert_allclose(
        widths(ax.child_axes[1]), found.destinations[["known", "new"]].T.to_numpy().ravel()
    )
    assert "No shift beyond chance" in draw(proximum.shift(prox, new, rng=0)).get_title()


def test_names_are_never_read_as_formulas():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({r"$\broken{ $": rng.normal(size=200)})
    prox = as_proximity(RandomForestRegressor(5, random_state=0).fit(X, X.iloc[:, 0]), X)
    for found in (
        proximum.segments(prox, X),
        proximum.contrast(prox, [0]),
        proximum.shift(prox, X + 1),
    ):
        assert r"$\broken{ $" in texts(draw(found))


def test_collapsed_axes_say_so_and_name_the_map():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    prox = as_proximity(RandomForestRegressor(10, random_state=0).fit(X, X.sum(axis=1)), X)
    assert 'plot(prox, "map")' in texts(draw(prox, "mds"))
    assert "collapse" not in texts(draw(proximum.coarsen(prox), "mds"))
    ax = draw(prox, "map", color=X[:, 0])
    assert ax.get_title() == "Neighbour map of 400 rows"
    assert_allclose(ax.collections[0].get_offsets(), proximum.embedding(prox, method="tsne", rng=0))
