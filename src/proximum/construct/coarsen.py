"""Prune the trees of a proximity to their main splits."""

from dataclasses import replace

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.model_trees import COARSE_LEAVES, trees_of
from proximum.core.proximity import Proximity


def coarsen(
    prox: Proximity, *, leaves: int = COARSE_LEAVES, n_jobs: int | None = None
) -> Proximity:
    """A proximity of the same kind, with each tree pruned to the splits that matter most.

    In a deep forest nearly every row is alone, so its proximity shows little of the broad
    structure. From the root, this keeps again and again the split that most raises the sum of
    squares of the tree's own output between the leaves, over the rows of `prox`. For a model
    without outputs it splits the node with most rows.

    Parameters
    ----------
    prox : Proximity
        From `as_proximity`, with its model.
    leaves : int, default 16
        The most leaves in a tree, at least 2. A split that sends all the rows one way costs none.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        It takes new rows, and can be saved. Its outputs stay those of the whole model.

    Raises
    ------
    ValueError
        If the proximity does not hold its model and its leaves.

    See Also
    --------
    segments : A few groups of rows, described by rules.
    embedding : Classical scaling of the coarse trees shows what the full ones hide.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RandomForestRegressor(30, random_state=0).fit(X, y)
    >>> prox = proximum.as_proximity(model, X)
    >>> coarse = proximum.coarsen(prox, leaves=8)
    >>> shares = [proximum.embedding(p).explained.sum() for p in (prox, coarse)]
    >>> bool(shares[1] > 10 * shares[0])
    True
    """
    prox = checked(prox, symmetric=False)
    leaves = runtime.check_count(leaves, "leaves", least=2)
    with runtime.threads(n_jobs):
        trees = trees_of(prox, "coarsen").pruned(leaves)
        form = prox._form.on_leaves(trees.merged(trees.leaves))
    assert form is not None  # `trees_of` has refused the forms that hold no leaves
    origin = replace(prox._origin, leaves=min(leaves, prox._origin.leaves or leaves))
    return replace(prox, _form=form, _origin=origin, _merges=trees.merges)
