"""Centred kernel alignment."""

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.inference.alignment import alignments, kernels
from proximum.types import ProximityLike


def cka(
    a: ProximityLike, b: ProximityLike, *, debiased: bool = True, n_jobs: int | None = None
) -> float:
    """Measure the centred kernel alignment: the cosine of two kernels without their row means.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Of the same rows. Repair an out-of-bag proximity with `make_psd` first.
        A distance stands for its Gower matrix.
    debiased : bool, default True
        Leave out the diagonal [2]_, so that unrelated inputs give about 0. Where that leaves
        nothing, as with three rows, chance is removed as in `rv_coefficient`. False gives the
        plain alignment [1]_, which is near 1 for any two deep forests.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    float
        At most 1, which is for kernels that are the same up to scale once centred.

    Raises
    ------
    ValueError
        If an input is out of bag, has undefined pairs or is constant.

    See Also
    --------
    rv_coefficient : The cosine without centring.
    mantel_test : The correlation over the pairs, with a test.

    References
    ----------
    .. [1] C. Cortes, M. Mohri and A. Rostamizadeh, "Algorithms for learning kernels based on
           centered alignment", Journal of Machine Learning Research 13, 795-828, 2012.
    .. [2] L. Song, A. Smola, A. Gretton, J. Bedo and K. Borgwardt, "Feature selection via
           dependence maximization", Journal of Machine Learning Research 13, 1393-1434, 2012.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = (
    ...     proximum.as_proximity(RandomForestClassifier(50, random_state=seed).fit(X, y), X)
    ...     for seed in (0, 1)
    ... )
    >>> proximum.cka(a, b) > 0.95
    True
    """
    with runtime.threads(n_jobs):
        inputs, _ = on_same_rows({"a": a, "b": b})
        forms = kernels(inputs, "ab", "CKA")
        return float(alignments(forms, "ab", "debiased" if debiased else "centred")[0, 1])
