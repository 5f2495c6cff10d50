"""The most typical rows of each class."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import islice

import numpy as np
import pandas as pd

from proximum import costs, runtime
from proximum.construct.inputs import checked_similarity
from proximum.explain.classes import by_class
from proximum.forms.form import Form
from proximum.kernels.blocks import add_excess
from proximum.types import ByRow, Floats, ProximityLike, Rows

_FIRST_BATCH = 256  # rows whose gains are renewed at once; each further batch is twice as large

_EXACT_UP_TO_ROWS = 20_000  # of a class, unless few of its pairs share a leaf
_FIRST_SAMPLE = 256  # rows on which every candidate is tried
_KEPT = 6  # one in so many goes on to a sample that is so many times larger
_FINALISTS = 128


def prototypes(
    prox: ProximityLike, y: ByRow | None = None, *, k: int = 1, n_jobs: int | None = None
) -> pd.DataFrame:
    """Return the real rows that best stand for each class.

    They are picked one by one, each to raise most the summed proximity of the class to its nearest
    prototype [1]_. Ties go to the earlier row.

    In a class of over 20,000 rows of which most pairs share a leaf, as for a booster, finding the
    best row would take a scan of all pairs for each pick after the first. There the candidates are
    screened on growing samples of the class, and the pick is the best of the 128 that remain.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A symmetric similarity.
    y : array_like of shape (n,), optional
        The class of each row. A Series is aligned by label. Default: one class.
    k : int, default 1
        Prototypes for each class, or all of its rows if it has fewer.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        The columns ``class`` (None without `y`), ``rank`` (from 1), ``row`` (the label, or else
        the position) and ``coverage``: the class's mean proximity to its nearest prototype so far.
        If any pick was screened, the column ``screened`` says which; its coverage is still exact.

    Raises
    ------
    ValueError
        If `y` does not hold classes, a pair within a class is undefined, or the matrix is a
        distance or is not symmetric.

    See Also
    --------
    outliers : The least typical rows of each class.
    communities : Classes found from the proximity alone.

    References
    ----------
    .. [1] Tan, S., Soloviev, M., Hooker, G. and Wells, M. T. (2020). Tree space prototypes:
       another look at making tree ensembles interpretable. arXiv:1611.07115.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> found = proximum.prototypes(proximum.as_proximity(model, X), y)
    >>> y[found["row"]].tolist()
    [0, 1, 2]
    """
    prox = checked_similarity(prox, "prototypes")
    k = runtime.check_count(k, "k")
    with runtime.threads(n_jobs):
        found = [
            (level, rank, rows[pick], coverage, is_screened)
            for level, rows, picks in by_class(partial(_picks, k=k), prox, y, "A prototype")
            for rank, (pick, coverage, is_screened) in enumerate(picks, 1)
        ]
    table = pd.DataFrame(found, columns=["class", "rank", "row", "coverage", "screened"])
    if not table["screened"].any():
        del table["screened"]
    return table.assign(row=prox._labels().take(table["row"]).to_flat_index())


def _picks(form: Form, k: int) -> list[tuple[int, float, bool]]:
    """Return the first k prototypes, the coverage after each, and whether it was screened."""
    k, picks = min(k, form.shape[0]), []
    with runtime.parts([0.1] + [1] * (k - 1)) as advance:
        for rank, (pick, coverage) in enumerate(islice(_greedy(form), k)):
            picks.append((pick, coverage, rank > 0 and _needs_screening(form)))
            advance()
    return picks


def _greedy(form: Form) -> Iterator[tuple[int, float]]:
    """Yield the position of each prototype in turn, and the mean coverage so far.

    A row's gain can only fall as prototypes are added. So a stale gain is an upper bound, and most
    rows never need a second look.
    """
    n = form.shape[0]
    gains = form.row_sums()
    rounding = 1e-11 * np.abs(gains).max()
    covered = np.full(n, -np.inf)  # each row's proximity to its nearest prototype
    picked, stale = np.zeros(n, bool), np.zeros(n, bool)
    for rank in range(n):
        batch = _FIRST_BATCH
        if rank and _needs_screening(form):
            finalists = _screened(form, covered, np.flatnonzero(~picked))
            gains[:], stale[:] = -np.inf, False
            gains[finalists] = _gains(form, covered, finalists)
        while (stale & (gains >= gains.max() - rounding)).any():
            most_promising = np.argsort(-np.where(stale, gains, -np.inf), kind="stable")
            rows = most_promising[: min(batch, np.count_nonzero(stale))]
            gains[rows] = _gains(form, covered, rows)
            stale[rows] = False
            batch *= 2
        pick = int(np.argmax(gains >= gains.max() - rounding))
        covered = np.maximum(covered, form.values(np.array([pick]))[0])
        if rank == 0 and not form.properties.is_nonnegative:
            gains[:] = np.inf  # a row's sum bounds its gain only if no entry is negative
        picked[pick] = True
        gains[picked] = -np.inf
        stale = ~picked
        yield pick, float(covered.mean())


def _needs_screening(form: Form) -> bool:
    return form.shape[0] > _EXACT_UP_TO_ROWS and not form.is_sparse


def _screened(form: Form, covered: Floats, candidates: Rows) -> Rows:
    """Return the candidates that gain most on ever larger samples of the rows."""
    rng, size = np.random.default_rng(0), _FIRST_SAMPLE
    while len(candidates) > _FINALISTS:
        sample = np.sort(rng.choice(form.shape[0], min(size, form.shape[0]), replace=False))
        gains = _gains_on(form, covered, sample, candidates)
        best = np.argsort(-gains, kind="stable")[: max(len(candidates) // _KEPT, _FINALISTS)]
        candidates, size = np.sort(candidates[best]), size * _KEPT
    return candidates


def _gains_on(form: Form, covered: Floats, sample: Rows, candidates: Rows) -> Floats:
    """Return the raw gain of each candidate over a sample of the rows."""
    bars, first = covered[sample] * form.divisor, 0
    if 2 * len(candidates) < form.shape[0]:  # so few that the other columns are worth dropping
        form, first = form.subset(np.concatenate([sample, candidates])), len(sample)
        sample, candidates = np.arange(first), np.arange(len(candidates))
    form.prepare()
    spans = runtime.spans(len(sample), max(costs.CELLS_PER_TASK / len(candidates), 16))
    parts = [(sample[span], bars[span]) for span in spans]
    gains = reduce(np.add, runtime.each(_excess, (form, first), parts, "Prototypes"))
    return gains[candidates]


def _excess(form: Form, first: int, part: tuple[Rows, Floats]) -> Floats:
    """Return by how much each column from `first` on exceeds the bars of some rows, in all."""
    rows, bars = part
    total = np.zeros(form.shape[1] - first)
    add_excess(form.raw(rows, first), bars, total)
    return total


def _gains(form: Form, covered: Floats, rows: Rows) -> Floats:
    """Return how much each of `rows` would add to the summed coverage."""
    rows_per_task = form.spans(True)[0].stop
    parts = [rows[span] for span in runtime.spans(len(rows), rows_per_task)]
    return np.concatenate(list(runtime.each(_gains_of_part, (form, covered), parts, "Prototypes")))


def _gains_of_part(form: Form, covered: Floats, rows: Rows) -> Floats:
    """Return `_gains` for as many rows as one task takes."""
    if form.is_sparse and form.properties.is_nonnegative:  # then a 0 adds nothing
        block = form.whole_rows(rows)
        return block.row_sums(np.maximum(block.data / form.divisor - covered[block.indices], 0))
    gains: Floats = np.maximum(form.values(rows) - covered, 0).sum(axis=1)
    return gains
