"""What `plot` draws, read back from the artists."""

import io
import subprocess
import sys
from dataclasses import replace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import proximum
from proximum.plots import embedding_map, heatmap, network
from proximum.plots.colors import GREY, PALE, PALETTE

VIEWS = ["heatmap", "mds", "network"]
X, y = load_iris(return_X_y=True, as_frame=True)
X.index = y.index = [f"_${k}^$" for k in range(150)]  # no formula, and not hidden from a legend


def forest(n_trees=60, seed=0, kind="inbag"):
    model = RandomForestClassifier(n_trees, random_state=seed).fit(X, y)
    return proximum.as_proximity(model, X, kind=kind)


@pytest.fixture(scope="module")
def prox():
    return forest()


@pytest.fixture(scope="module")
def other():
    return forest(seed=1)


def draw(*args, **options):
    """Render too, since bad text and bad limits fail only then."""
    ax = proximum.plot(*args, ax=Figure().add_subplot(), **options)
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return ax


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def colors(ax):
    return ax.collections[-1].get_facecolors()[:, :3]


def rgb(names):
    return np.array([to_rgba(name)[:3] for name in names])


def lines(ax, label):
    return [line for line in ax.lines if line.get_label().startswith(label)]


def title(ax):
    return " ".join(ax.get_title().split())


def groups_of(size, n):
    return proximum.from_leaves(np.arange(n)[:, None] // size)


@pytest.mark.parametrize("is_distance", [False, True])
def test_heatmap_puts_shuffled_points_of_a_line_back_in_order(is_distance):
    place = np.random.default_rng(0).uniform(size=30)
    D = squareform(pdist(place[:, None]))
    ax = draw(proximum.from_dissimilarity(D) if is_distance else 1 - D, color=place)
    cells, strip = (image.get_array() for image in ax.images)
    strip_order = np.argsort(place)[:: 1 if strip[0, 0, 1] < strip[-1, 0, 1] else -1]
    expected = D[np.ix_(strip_order, strip_order)]
    assert_allclose(cells, expected if is_distance else 1 - expected)
    assert_allclose(strip[:, 0], mpl.cm.viridis(mpl.colors.Normalize()(place))[strip_order])
    assert not len(ax.get_xticks())
    assert not len(ax.get_yticks())


def test_heatmap_gives_undefined_pairs_their_own_colour_and_key(prox):
    sparse = forest(8, kind="oob")
    ax = draw(sparse)
    image = ax.images[0]
    assert image.get_array().mask.sum() == np.isnan(sparse.to_numpy()).sum() > 0
    (patch,) = ax.child_axes[0].get_legend().get_patches()
    assert patch.get_facecolor() == tuple(image.cmap.get_bad())
    assert key(ax.child_axes[0]) == ["undefined pair"]
    assert draw(prox).child_axes[0].get_legend() is None


def test_heatmap_keeps_gap_asymmetric():
    cells = draw(forest(kind="gap")).images[0].get_array()
    assert_allclose(cells.sum(axis=1), 1)
    assert not np.allclose(cells.sum(axis=0), 1)


def test_heatmap_scale_fits_tiny_proximities():
    ax = draw(np.eye(20) + 0.01 * (1 - np.eye(20)))
    assert ax.images[0].norm.vmax == 0.01
    assert ax.images[0].colorbar.extend == "max"


def test_mds_draws_the_embedding_to_scale_in_one_colour(prox):
    ax, expected = draw(prox, "mds"), proximum.embedding(prox)
    assert_array_equal(points(ax), expected.coordinates)
    assert ax.get_aspect() == 1
    assert f"{expected.explained[0]:.1%}" in ax.get_xlabel()
    assert f"{expected.explained[1]:.1%}" in ax.get_ylabel()
    assert len(np.unique(colors(ax), axis=0)) == 1
    assert ax.get_legend() is None


@pytest.mark.parametrize("k", [1, 3])
def test_embedding_shows_its_first_axes(prox, k):
    found = proximum.embedding(prox, k=k)
    ax = draw(found, color=y[::-1])
    assert_array_equal(points(ax)[:, :k], found.coordinates[:, :2])
    assert_allclose(colors(ax), rgb(PALETTE)[y])


@pytest.mark.parametrize("threshold", [None, 0.9])
def test_network_is_coloured_by_communities_and_repeats(prox, threshold):
    ax = draw(prox, "network", threshold=threshold)
    found = proximum.communities(prox, threshold=threshold)
    alone = found.map(found.value_counts()) == 1
    expected = np.where(alone, PALE, np.array([*PALETTE, GREY])[found.clip(upper=10)])
    assert_allclose(colors(ax), rgb(expected))
    assert_array_equal(points(ax), points(draw(prox, "network", threshold=threshold)))


def test_network_links_the_pairs_above_the_threshold_and_rings_the_rest(prox):
    ax = draw(prox, "network", threshold=0.9)
    xy, above = points(ax), np.triu(prox.to_numpy() > 0.9, 1)
    row_at = {tuple(point): row for row, point in enumerate(xy)}
    drawn = [[row_at[tuple(end)] for end in link] for link in ax.collections[0].get_segments()]
    assert sorted(drawn) == np.argwhere(above).tolist()
    alone = ~(above | above.T).any(axis=0)
    assert_array_equal(np.hypot(*xy.T) > 1.05, alone)
    assert f"{alone.sum()} rows without a link" in ax.get_xlabel()
    distances = squareform(pdist(xy))
    assert distances[above].mean() < distances.mean() / 3


@pytest.mark.parametrize("view", ["mds", "network"])
def test_color_is_aligned_by_label(prox, view):
    ax = draw(prox, view, color=y.sample(frac=1, random_state=0))
    assert_allclose(colors(ax), rgb(PALETTE)[y])
    assert key(ax) == ["0", "1", "2"]
    assert ax.get_legend().get_title().get_text() == "target"


@pytest.mark.parametrize(
    ("color", "entries"),
    [
        ([2.0, 1.0, np.nan], ["1", "2", "missing"]),
        ([2, 1, np.inf], ["1", "2", "missing"]),
        (pd.array([2, 1, None]), ["1", "2", "missing"]),
        ([True, False, None], ["False", "True", "missing"]),
        (["b", 1, "b"], ["1", "b"]),
        (pd.Categorical(["z", "a", "z"], ["z", "unused", "a"]), ["z", "a"]),
        ([None] * 3, ["missing"]),
        (["_a", r"$\nope$", "x" * 50 + "1"], [r"$\nope$", "_a", "x" * 17 + "…" + "x" * 17 + "1"]),
    ],
)
def test_categories(color, entries):
    assert key(draw(np.eye(3), "mds", color=color)) == entries


def test_rare_categories_share_a_grey(prox):
    ax = draw(prox, "mds", color=[f"rare {k}" for k in range(50)] + list("stuvwxyzab") * 10)
    assert key(ax) == [*"abstuvwxyz", "50 more"]
    assert_allclose(colors(ax)[:50], rgb([GREY] * 50))
    assert len(np.unique(colors(ax)[50:], axis=0)) == 10


@pytest.mark.parametrize(
    "values", [np.arange(150), np.arange(150) / 7, pd.date_range("2020", periods=150, tz="UTC")]
)
def test_numbers_and_dates_get_a_colour_bar(prox, values):
    color = pd.Series(values, X.index, name=r"$\nope$").where(np.arange(150) != 5)
    ax = draw(prox, "mds", color=color)
    assert_allclose(colors(ax)[[0, 149]], np.array(mpl.cm.viridis.colors)[[0, -1]])
    assert_allclose(colors(ax)[[5]], rgb([PALE]))
    assert ax.child_axes[0].get_ylabel() == r"$\nope$"
    assert key(ax.child_axes[0]) == ["missing"]


def test_samples_are_announced_and_keep_their_colours(monkeypatch):
    monkeypatch.setattr(heatmap, "_MOST_ROWS", 40)
    monkeypatch.setattr(network, "_MOST_ROWS", 40)
    monkeypatch.setattr(network, "_MOST_LINKS", 50)
    monkeypatch.setattr(embedding_map, "_MOST_POINTS", 40)
    halves, half = groups_of(1500, 3000), np.arange(3000) // 1500
    matrix, scatter, graph = drawn = [draw(halves, view, color=half) for view in VIEWS]
    assert all("40 rows sampled from 3,000" in title(ax) for ax in drawn)
    cells, strip = (image.get_array() for image in matrix.images)
    assert_array_equal(cells, strip[:, :, 0] == strip[:, :, 0].T)
    assert_allclose(colors(scatter), rgb(PALETTE)[(points(scatter)[:, 0] < 0).astype(int)])
    assert_allclose(colors(graph), rgb(PALETTE)[half[halves._sample_rows(40)]])
    assert len(graph.collections[0].get_segments()) == 50
    assert "(50 drawn)" in graph.get_xlabel()


def test_mds_embeds_a_sample_where_products_are_slow(monkeypatch):
    oob = forest(150, kind="oob")
    rows = oob._sample_rows(40)
    monkeypatch.setattr(proximum.Proximity._sample, "__defaults__", (40,))
    monkeypatch.setattr(proximum.Proximity._sample_rows, "__defaults__", (40,))
    ax = draw(oob, "mds", color=y)
    assert_array_equal(points(ax), proximum.embedding(oob.subset(rows)).coordinates)
    assert_allclose(colors(ax), rgb(PALETTE)[y.iloc[rows]])
    assert "40 rows sampled from 150" in title(ax)


def test_a_sample_without_links_gives_way_to_neighbourhoods(monkeypatch):
    monkeypatch.setattr(heatmap, "_MOST_ROWS", 60)
    ax = draw(groups_of(5, 5000))
    assert_array_equal(ax.images[0].get_array(), np.kron(np.eye(3), np.ones((5, 5))))
    assert "3 at random, and their neighbours" in title(ax)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("n", [1, 2, 3])
def test_very_few_rows(view, n):
    if (view, n) == ("mds", 1):
        with pytest.raises(ValueError, match="at least two rows"):
            draw(np.eye(n), view)
    else:
        ax = draw(np.eye(n), view, color=[0.5] * n)
        assert len(ax.images[0].get_array() if view == "heatmap" else points(ax)) == n


@pytest.mark.parametrize("view", VIEWS)
def test_every_form_and_kind_draws(prox, view):
    forms = [
        proximum.sparsify(prox, threshold=0),
        proximum.nystrom(prox, landmarks=20, rng=0),
        proximum.symmetrize(forest(kind="gap")),
        forest(kind="kerf"),
        prox.to_frame(),
    ]
    assert all(title(draw(form, view)).endswith("of 150 rows") for form in forms)


@pytest.mark.parametrize("test", [proximum.mantel_test, proximum.protest])
def test_null_distribution_and_observed_value(prox, other, test):
    result = test(prox, other, n_perm=99, rng=0)
    ax = draw(result)
    heights, edges, _ = ax.patches[0].get_data()
    counts = np.histogram(result.null_distribution, edges)[0]
    assert counts.sum() == 99
    assert_allclose(heights / heights.max(), counts / counts.max())
    assert lines(ax, "observed")[0].get_xdata()[0] == result.statistic < ax.get_xlim()[1]
    assert "p = 0.01 99 permutations" in title(ax)


def test_mantel_without_permutations(prox, other):
    result = proximum.mantel_test(prox, other, n_perm=0)
    ax = draw(result)
    band = ax.collections[0].get_paths()[0].get_extents()
    assert_allclose(band.intervalx, np.array([-2, 2]) * result.statistic / result.z)
    assert "p ≤" in title(ax)
    ax = draw(proximum.mantel_test(prox, forest(8, kind="oob"), n_perm=0))
    assert key(ax) == ["observed"]
    assert "no p-value" in title(ax)


def test_a_null_that_varies_only_by_rounding(prox, other):
    result = proximum.protest(prox, other, n_perm=9, rng=0)
    ax = draw(replace(result, null_distribution=np.array([0.5, np.nextafter(0.5, 1), np.nan])))
    assert_allclose(ax.patches[0].get_data().edges[[0, -1]], [0.49, 0.51])


def test_permanova_has_a_row_for_each_term(prox):
    data = pd.DataFrame({"_kind": y.astype(str), "$a^$": X.iloc[:, 0], "constant": 1})
    result = proximum.permanova(prox, "~ _kind + `$a^$` + constant", data, n_perm=99, rng=0)
    ax = draw(result)
    names = [label.get_text().splitlines()[0] for label in ax.get_yticklabels()]
    assert names == list(result.null_distribution)
    for line, f, place in zip(ax.lines, result.table["f"][:2], ax.get_yticks()[:2], strict=True):
        assert line.get_xydata().mean(axis=0) == pytest.approx([f, place])
        assert f < ax.get_xlim()[1] < 1000
    assert key(ax) == ["null distribution", "observed"]
    assert ax.get_xscale() == "symlog"


def test_stability(prox, other):
    result = proximum.stability([prox, other, forest(seed=2)], level=0.5)
    ax = draw(result)
    assert_array_equal(ax.lines[-1].get_xdata(), np.sort(result.values))
    assert lines(ax, "median")[0].get_xdata()[0] == result.median
    assert_allclose(ax.patches[0].get_bbox().intervalx, result.interval)


@pytest.mark.parametrize(("method", "eps"), [("binomial", 0.01), ("blocks", 0.01), ("blocks", 0.5)])
def test_trees_required(method, eps):
    result = proximum.n_trees_required(forest(200), eps=eps, method=method)
    ax = draw(result)
    assert ax.get_xscale() == ax.get_yscale() == "log"
    assert lines(ax, "target")[0].get_ydata()[0] == eps
    assert lines(ax, f"{result:,} trees")[0].get_xdata()[0] == result
    assert ax.viewLim.contains(result, eps)
    assert len(lines(ax, "CV =")) == bool(result.law)
    for trees, cv in (line.get_data() for line in lines(ax, "CV =")):
        assert_allclose(cv, result.law[0] * trees ** result.law[1])
    measured = [line.get_xydata().tolist() for line in lines(ax, "measured")]
    assert measured == [result.path[["trees", "cv"]].to_numpy().tolist()] * (method == "blocks")


def test_comparison_leads_with_the_size_and_names_the_rows(prox, other):
    result = proximum.compare(prox, other, n_perm=99, rng=0)
    ax, top = draw(result), result.drift.nlargest(12)
    sizes = f"Correlation {result.correlation:.3f}, or {result.adjusted_correlation:.3f} without"
    assert title(ax).startswith(sizes)
    assert [bar.get_width() for bar in ax.patches] == top.tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == [*top.index, "all 150"]
    assert "nan" not in title(draw(proximum.compare(prox, forest(8, kind="oob"))))


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_nothing_is_clipped_in_a_figure_of_the_user(prox, layout):
    names = y.map({0: "a rather long name for a class", 1: "b"})
    cases = [(prox, view, color) for view in VIEWS for color in (names, X.iloc[:, 0])]
    cases += [(proximum.permanova(prox, names.fillna("c").rename("x" * 30), n_perm=9), None, None)]
    for obj, view, color in cases:
        figure = Figure(layout=layout)
        proximum.plot(obj, view, color=color, ax=figure.add_subplot())
        figure.draw_without_rendering()
        assert all(figure.bbox_inches.contains(*xy) for xy in figure.get_tightbbox().corners())


@pytest.mark.parametrize("share", [False, True])
def test_draws_in_its_own_cell_of_a_grid(prox, share):
    figure, before = Figure(figsize=(10, 4)), dict(mpl.rcParams.copy())
    left, right = figure.subplots(1, 2, sharex=share, sharey=share)
    place = right.get_position().bounds
    assert proximum.plot(prox, "mds", color=y, ax=left) is left
    figure.draw_without_rendering()
    assert left.get_legend().get_window_extent().x1 < right.bbox.x0
    assert not right.has_data()
    assert right.get_position(original=True).bounds == place
    assert dict(mpl.rcParams.copy()) == before


def test_makes_a_figure_only_without_ax(prox):
    figure = proximum.plot(prox).figure
    assert plt.fignum_exists(figure.number)
    plt.close(figure)
    code = (
        "import sys, proximum, matplotlib.figure as f;"
        "proximum.plot([[1]], ax=f.Figure().add_subplot());"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: proximum.plot("prox"), TypeError, "cannot draw str"),
        (lambda p: proximum.plot(p, "globe"), ValueError, "`view` must be one of"),
        (lambda p: proximum.plot(p, ax=[1]), TypeError, "`ax` must be one"),
        (lambda p: proximum.plot(p, threshold=0.5), ValueError, "is for the view 'network'"),
        (lambda p: proximum.plot(p, "network", threshold=-1), ValueError, "at least 0"),
        (lambda p: proximum.plot(p, color="red"), ValueError, "one value for each row"),
        (lambda p: proximum.plot(p, color=y[:9]), ValueError, "`color` covers 9"),
        (lambda p: proximum.plot(p, color=[{}] * 150), TypeError, "categories or numbers"),
        (lambda p: proximum.plot(proximum.embedding(p), "network"), ValueError, "`view` does not"),
        (lambda p: proximum.plot(proximum.stability([p, p]), color=y), ValueError, "`color` does"),
        (lambda p: proximum.plot(forest(kind="gap"), "mds"), ValueError, "symmetrize"),
        (lambda p: proximum.plot(forest(8, kind="oob"), "mds"), ValueError, "Grow more trees"),
        (
            lambda p: proximum.plot(proximum.from_dissimilarity([1]), "network"),
            ValueError,
            "not a distance",
        ),
    ],
)
def test_refusals_leave_no_figure(prox, call, error, message):
    before = plt.get_fignums()
    with pytest.raises(error, match=message):
        call(prox)
    assert plt.get_fignums() == before
