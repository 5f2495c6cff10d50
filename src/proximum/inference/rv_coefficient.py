"""The RV coefficient."""

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.inference.alignment import alignments, beyond_chance, kernels
from proximum.types import ProximityLike


def rv_coefficient(
    a: ProximityLike, b: ProximityLike, *, debiased: bool = True, n_jobs: int | None = None
) -> float:
    """Measure the cosine of two matrices as they stand, beyond what chance gives.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Of the same rows. Repair an out-of-bag proximity with `make_psd` first.
        A distance has no origin, so if either is one, both are centred as in `cka`.
    debiased : bool, default True
        Give (RV - E) / (1 - E), where E is the exact mean of RV over all relabellings of `b`, so
        that unrelated inputs give about 0. False gives RV itself [1]_, which is near 1 for any
        two deep forests.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    float
        At most 1. Debiased, it is 0 if no relabelling changes RV.

    Raises
    ------
    ValueError
        If an input is out of bag, has undefined pairs or is all zero.

    See Also
    --------
    cka : The cosine of the centred matrices.

    References
    ----------
    .. [1] P. Robert and Y. Escoufier, "A unifying tool for linear multivariate statistical
           methods: the RV-coefficient", Applied Statistics 25, 257-265, 1976.

    Examples
    --------
    >>> import proximum
    >>> alone, together = [[1, 0], [0, 1]], [[1, 1], [1, 1]]
    >>> round(proximum.rv_coefficient(alone, together, debiased=False), 4)
    0.7071
    >>> proximum.rv_coefficient(alone, together)
    0.0
    """
    with runtime.threads(n_jobs):
        inputs, _ = on_same_rows({"a": a, "b": b})
        has_distance = any(prox._form.properties.is_distance for prox in inputs)
        measure = beyond_chance if debiased else alignments
        table = measure(kernels(inputs, "ab", "RV"), "ab", "centred" if has_distance else "none")
    return float(table[0, 1])
