"""Make an RF-GAP proximity symmetric."""

from dataclasses import replace

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.proximity import Proximity
from proximum.forms.derived import Symmetrized
from proximum.types import ProximityLike


def symmetrize(prox: ProximityLike, *, n_jobs: int | None = None) -> Proximity:
    """Make a gap proximity symmetric: (P + P')/2 over its largest entry, with a unit diagonal.

    Parameters
    ----------
    prox : Proximity
        One that is symmetric already comes back unchanged.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        One that every statistic takes. It takes no new rows.

    Raises
    ------
    TypeError
        If `prox` is neither a proximity nor a matrix.

    See Also
    --------
    as_proximity : With ``kind="gap"``, the proximity that needs this.
    make_psd : Turn the result into a kernel.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(50, random_state=0).fit(X, y)
    >>> P = proximum.symmetrize(proximum.as_proximity(model, X, kind="gap")).to_numpy()
    >>> bool((P == P.T).all())
    True
    """
    given = checked(prox, symmetric=False)
    if given._form.properties.symmetric:
        return given
    with runtime.threads(n_jobs):
        form = Symmetrized.build(given._form)
    return replace(given, _form=form, _origin=replace(given._origin, symmetrized=True))
