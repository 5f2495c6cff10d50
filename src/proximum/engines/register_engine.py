"""Support for a user's own type of model."""

from proximum.engines import registry
from proximum.runtime.refusals import TypeRefusal


def register_engine(model_type: type, adapter: registry.Adapter) -> None:
    """Teach `as_proximity` another type of model.

    Parameters
    ----------
    model_type : type
        The class of the models, subclasses included. The most specific class wins, and a
        registered adapter takes the place of a built-in or earlier one.
    adapter : callable
        Takes a fitted model and returns an `Ensemble`, or a model of a type that is already
        supported. X is checked against the ensemble's `feature_names` and `n_features` before
        it sees it, and every array that it returns is checked before use.

    Raises
    ------
    TypeError
        If `model_type` is not a class, or `adapter` cannot be called.

    See Also
    --------
    Ensemble : What an adapter returns for a model with trees of its own.
    from_leaves : A proximity from leaf ids, without an adapter.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> import proximum
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> class Scorecard:
    ...     def __init__(self, forest):
    ...         self.forest = forest
    >>> proximum.register_engine(Scorecard, lambda card: card.forest)
    >>> proximum.as_proximity(Scorecard(model), X).n_trees
    20

    A model with trees of its own needs an `Ensemble`. Here each cut of a column is a tree:

    >>> class Cuts(dict):
    ...     pass
    >>> class CutTrees(proximum.Ensemble):
    ...     def __init__(self, cuts):
    ...         self.cuts, self.n_leaves = dict(cuts), np.full(len(cuts), 2)
    ...     def leaves(self, X):
    ...         return np.array([X[column] > cut for column, cut in self.cuts.items()])
    ...     def fingerprint(self):
    ...         return repr(self.cuts)
    >>> proximum.register_engine(Cuts, CutTrees)
    >>> cuts = Cuts({"petal length (cm)": 2.5, "petal width (cm)": 1.7})
    >>> proximum.as_proximity(cuts, X).block([0], [1, 50, 100])
    array([[1. , 0.5, 0. ]])
    """
    if not isinstance(model_type, type):
        raise TypeRefusal(
            f"`model_type` must be a class, not a {type(model_type).__name__} object."
        )
    if not callable(adapter):
        raise TypeRefusal(f"`adapter` must be a function of the model, not {adapter!r}.")
    registry.registered[model_type] = adapter
