from decimal import Decimal
from itertools import combinations

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.stats import f_oneway
from skbio import DistanceMatrix
from skbio.stats.distance import permanova as skbio_permanova

import proximum
from proximum import from_dissimilarity, from_leaves, permanova
from proximum.inference.permutations import Relabellings

x = np.array([0, 1, 2, 4, 7, 11.0])
POINTS = from_dissimilarity(pdist(x[:, None]))
SMALL = pd.DataFrame({"g": list("aaabbb"), "z": [0, 0, 1, 1, 2, 2]})


def table_of(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.permutation(np.arange(n) % 3), "b": rng.permutation(np.arange(n) % 2)}
    return pd.DataFrame(columns).astype(str).assign(c=rng.normal(size=n))


def forest(seed=0, **sizes):
    return from_leaves(naive.random_forest(seed, **sizes)[0])


def hat(*blocks):
    design = np.column_stack(blocks)
    return design @ np.linalg.pinv(design)


@given(
    st.sampled_from(["margin", "terms"]), st.sampled_from(["sqrt", "linear"]), st.integers(0, 99)
)
def test_table_and_null_equal_hat_matrices(by, transform, seed):
    prox, data, n = forest(seed, n=40), table_of(40, seed), 40
    result = permanova(prox, "~ c + a*b", data, by=by, transform=transform, n_perm=5, rng=seed)
    G = -naive.centred((1 - prox.to_numpy()) ** (1 if transform == "sqrt" else 2)) / 2
    dummies = [
        pd.get_dummies(values).to_numpy(float) for values in (data.a, data.b, data.a + data.b)
    ]
    columns = dict(zip(["c", "a", "b", "a:b"], [data.c, *dummies], strict=True))
    full, orders = hat(*columns.values()), Relabellings(n, 5, seed).draw(slice(0, 5))
    for k, name in enumerate(columns):
        before = [o for o in columns if name not in o] if by == "margin" else list(columns)[:k]
        reduced = hat(np.ones(n), *map(columns.get, before))
        own = hat(np.ones(n), columns[name], *map(columns.get, before)) - reduced
        rest = np.eye(n) - reduced
        moved = rest @ G @ rest if by == "margin" else G
        f = [
            (own[np.ix_(o, o)] * moved).sum() / np.trace(own)
            / (((np.eye(n) - full)[np.ix_(o, o)] * moved).sum() / (n - np.trace(full)))
            for o in [np.arange(n), *orders]
        ]  # fmt: skip
        expected = [np.trace(own), (own * G).sum(), f[0]]
        assert_allclose(result.table.loc[name, ["df", "sum_sq", "f"]], expected, rtol=1e-9)
        assert_allclose(result.null_distribution[name], f[1:], rtol=1e-8)


def test_one_factor_has_an_effect_size_and_an_exact_pvalue():
    result = permanova(POINTS, [0, 0, 0, 1, 1, 1])
    assert_allclose(result.table["sum_sq"], [60.1667, 26.6667, 86.8333], atol=5e-5)
    assert_allclose(
        result.table.loc["group", ["r2", "f", "pvalue"]], [0.6929, 9.025, 0.1], atol=5e-6
    )
    splits = [f_oneway(x[[*c]], np.delete(x, c)).statistic for c in combinations(range(6), 3)]
    assert_allclose(np.sort(result.null_distribution["group"]), np.sort(splits))


def test_the_output_says_whether_order_matters():
    for by, first, word in [("margin", 2.0, "marginal"), ("terms", 60.1667, "sequential")]:
        result = permanova(POINTS, "~ g + z", SMALL, by=by)
        assert_allclose(result.table["sum_sq"][:3], [first, 14.0833, 12.5833], atol=5e-5)
        assert word in repr(result)


@pytest.mark.parametrize("n_groups", [2, 7, 90])
def test_agrees_with_scikit_bio(n_groups):
    prox, groups = forest(n=200), np.arange(200) % n_groups
    expected = skbio_permanova(
        DistanceMatrix(proximum.as_dissimilarity(prox)), groups, permutations=0
    )
    assert_allclose(
        permanova(prox, groups, n_perm=3).table["f"].iloc[0], expected["test statistic"]
    )


@pytest.mark.parametrize("kind", ["inbag", "kerf", "oob"])
@pytest.mark.parametrize("formula", ["~ b", "~ many", "~ a + c"])
def test_one_seed_gives_one_null_on_every_form_and_setting(kind, formula):
    leaves, bags = naive.random_forest(0, n=1100, n_trees=160, n_leaves=40)
    prox, data = from_leaves(leaves, inbag=bags, kind=kind), table_of(1100)
    data["many"] = (np.arange(1100) % 12).astype(str)
    dense = proximum.from_dissimilarity(proximum.as_dissimilarity(prox))

    def null(prox, **settings):
        with proximum.config(**settings):
            return list(permanova(prox, formula, data, n_perm=70, rng=0).null_distribution.values())

    first = null(prox)
    assert np.array_equal(first, null(prox, n_jobs=1))
    for other in (
        null(dense),
        null(proximum.sparsify(prox, threshold=0)),
        null(prox, memory=10**6),
    ):
        assert_allclose(other, first, rtol=1e-5)


def test_ties_stay_ties_in_single_precision():
    # Two rows of a rare group, among leaves of equal size: most draws tie with the observed one.
    prox, groups = from_leaves(np.arange(3000) // 3), np.isin(np.arange(3000), [0, 10])
    assert permanova(prox, groups, n_perm=99, rng=0).table["pvalue"].iloc[0] == 1


def test_groups_that_explain_everything():
    groups = np.arange(1200) % 3
    row = permanova(from_leaves(groups), groups, n_perm=19, rng=0).table.iloc[0]
    assert (row["r2"], row["f"], row["pvalue"]) == (pytest.approx(1), np.inf, 0.05)


def test_a_term_that_strata_hold_still_is_not_tested():
    data = table_of(30)
    result = permanova(forest(), "~ a + c", data, strata=data.a, n_perm=9)
    assert result.table["pvalue"].isna().tolist() == [True, False, True, True]
    assert "No permutation moves 'a'" in repr(result)
    assert "subjects=" in repr(result)


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "category"])
@pytest.mark.parametrize("formula", ["~ {}/a", "~ {}:c", "~ 0 + {}:a", "~ {} * c"])
def test_a_boolean_is_coded_as_its_text_twin(dtype, formula):
    prox, data = forest(), table_of(30)
    data["flag"] = (data.b == "1").astype(dtype)
    expected = permanova(prox, formula.format("b"), data, n_perm=0).table
    for spelling in ("flag", "I(b == '1')"):
        assert_allclose(permanova(prox, formula.format(spelling), data, n_perm=0).table, expected)


def test_a_boolean_is_still_a_number_in_code():
    prox, data = forest(), table_of(30).eval("flag = b == '1'").eval("product = flag * c")
    found, expected = (permanova(prox, f, data, n_perm=0) for f in ("~ I(flag * c)", "~ product"))
    assert_allclose(found.table, expected.table)


def test_tables_and_columns_as_users_have_them():
    prox, data = forest(), table_of(30)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.c, "D")
    expected = permanova(prox, "~ a + b + c", data, n_perm=0).table["sum_sq"].to_numpy()
    for formula, table in [
        ("a + b + c", pl.from_pandas(data)),
        ("~ .", data.to_dict("list")),
        ("~ 0 + C(a) + b + scale(c)", data.assign(a=data.a.astype(int), b=data.b == "1")),
        ("~ a + b + c", data.assign(c=dates, unused=np.nan)),
        ("~ a + b + c", data.astype({"a": pd.CategoricalDtype([*"3210"]), "c": "Float64"})),
        ("~ `a <b>` + id + `log`", data.set_axis(["a <b>", "id", "log"], axis=1)),
    ]:
        result = permanova(prox, formula, table, n_perm=0)
        assert_allclose(result.table["sum_sq"], expected, rtol=1e-9)
    assert "a &lt;b&gt;" in result._repr_html_()


def test_data_is_matched_by_label():
    data = table_of(30).set_axis([f"r{i}" for i in range(30)])
    prox = from_leaves(naive.random_forest(0)[0], index=data.index)
    straight, reverse = (permanova(prox, "~ a + c", d, rng=0).table for d in (data, data[::-1]))
    pd.testing.assert_frame_equal(straight, reverse)


secret = np.arange(30.0)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("~ a + cc", "names 'cc'.*Did you mean 'c'"),
        ("~ secret", "names 'secret'"),
        ("~ log(secret + 1)", "secret"),
        ("~ a + gappy", "'gappy' is missing in 1 of 30"),
        ("~ log(c)", "log"),
        ("~ name", "no residual degrees of freedom"),
        ("c ~ a", "one side only"),
        ("~ a +", "cannot be used"),
        ("~ 1", "has no term"),
        ("~ same", "constant"),
        ("~ Total", "Rename"),
    ],
)
def test_formula_refusals(terms, message):
    data = table_of(30).assign(
        gappy=[np.nan, *range(29)], name=[*map(str, range(30))], same="x", Total=secret
    )
    with pytest.raises(ValueError, match=message):
        permanova(forest(), terms, data)


def test_other_refusals():
    leaves, bags = naive.random_forest(0)
    with pytest.raises(ValueError, match="No permutation moves 'g'"):
        permanova(POINTS, SMALL.g, strata=SMALL.g)
    with pytest.raises(ValueError, match=r"undefined pairs\. Grow more trees"):
        permanova(from_leaves(leaves, inbag=bags, kind="oob"), np.arange(30) % 2)
    with pytest.raises(ValueError, match="constant"):
        permanova(forest(n_leaves=1), np.arange(30) % 2)
    with pytest.raises(ValueError, match="needs `data`"):
        permanova(forest(), "~ a")


def test_with_strata_the_residuals_that_move_are_those_within_them():
    prox, data, n = forest(n=40), table_of(40), 40
    strata = np.arange(n) % 4
    result = permanova(prox, "~ c + a", data, strata=strata, n_perm=5, rng=0)
    values, vectors = np.linalg.eigh(naive.centred(prox.to_numpy()) / 2)
    Y, a = vectors * np.sqrt(values.clip(0)), pd.get_dummies(data.a).to_numpy(float)
    reduced, full = hat(a, np.eye(4)[strata]), hat(a, data.c)
    fitted = reduced @ Y
    blocks = [np.flatnonzero(strata == level) for level in range(4)]
    for order, f in zip(
        Relabellings(n, 5, 0, blocks).draw(slice(0, 5)), result.null_distribution["c"], strict=True
    ):
        moved = fitted + (Y - fitted)[np.argsort(order)]
        same_fit = fitted + moved - reduced @ moved
        expected = (
            np.square((full - hat(a)) @ same_fit).sum() / np.square(moved - full @ moved).sum()
        )
        assert_allclose(f, expected * (n - 4))


def test_the_storage_type_of_a_column_does_not_matter():
    prox, rng = forest(), np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(20, 90, (30, 3)), columns=list("uvw")).astype(float)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.w, "D")
    expected = permanova(prox, "~ u*v + w", data, n_perm=0).table
    for table in [
        data.astype("int8"),
        data.assign(u=[*map(Decimal, data.u)], w=days.dt.date),
        data.assign(w=days.dt.to_period("D")),
    ]:
        pd.testing.assert_frame_equal(permanova(prox, "~ u*v + w", table, n_perm=0).table, expected)
    with pytest.raises(ValueError, match="column named 1"):
        permanova(prox, "~ .", pd.DataFrame(data.to_numpy()))


def test_thousands_of_groups_need_no_column_each():
    prox, groups = from_leaves(np.arange(20_000) // 2), (np.arange(20_000) // 4).astype(str)
    with proximum.config(memory="10 MB"):
        for terms in [(groups,), ("~ group", {"group": groups})]:
            table = permanova(prox, *terms, n_perm=9).table
            assert_allclose(table["sum_sq"], [4999, 5000, 9999])
