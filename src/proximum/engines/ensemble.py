"""What the rest of the library needs from a fitted model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum import runtime
from proximum.engines.digest import digest
from proximum.engines.structure import Category, LeafRecord, Outputs, Structure
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Bags, Codes, Floats


def code_dtype(n_leaves: NDArray[np.int64]) -> np.dtype[Any]:
    """The narrowest type for leaf codes that leaves one value spare, to mark an absent row."""
    return np.min_scalar_type(int(n_leaves.max()))


class Ensemble(ABC, runtime.Resident):
    """A fitted model, seen as trees that send rows to leaves.

    Arrays have a row for each tree and a column for each row of the data. An ensemble is a
    snapshot: refitting the model does not change it. A subclass needs `n_leaves`, `leaves` and
    `fingerprint`; every other member adds a capability.

    Attributes
    ----------
    name : str
        The engine, as users see it in ``Proximity.engine``. Default: the name of the class.
    n_leaves : ndarray of int64, shape (n_trees,)
        For each tree, a number above all of its leaf codes.
    independent : bool
        Whether the trees were grown independently, as in a forest and unlike boosting.
    feature_names : list of str or None
        The columns that X must have, in order, if the model knows their names.
    n_features : int or None
        The number of columns that X must have, if the model knows it.

    See Also
    --------
    register_engine : Have `as_proximity` make an ensemble of a type of model.

    Examples
    --------
    >>> import numpy as np
    >>> import proximum
    >>> class Signs(proximum.Ensemble):
    ...     n_leaves = np.array([2, 2])
    ...     def leaves(self, X):
    ...         return X.T > 0
    ...     def fingerprint(self):
    ...         return "signs"
    >>> X = np.array([[1, 1], [1, -1], [-1, -1]])
    >>> proximum.as_proximity(Signs(), X).block([0], [1, 2])
    array([[0.5, 0. ]])
    """

    name: str
    n_leaves: NDArray[np.int64]
    independent: bool = False
    feature_names: list[str] | None = None
    n_features: int | None = None

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name"):
            cls.name = cls.__name__

    @abstractmethod
    def leaves(self, X: Any) -> Codes:
        """The leaf of each row of X in each tree. A leaf has the same code on every call."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that differs between models, and survives saving and loading the model."""

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        """How often each tree drew each training row, given the leaves of those rows."""
        raise ValueRefusal(
            f"{self.name} keeps no record of the rows that each tree saw, so nothing is known to "
            "be out of bag.",
            "Use kind='inbag' or kind='kerf'.",
            code="no_bags",
        )

    def training_weights(
        self, leaves: Codes, bags: NDArray[Any], sample_weight: NDArray[np.float64] | None
    ) -> NDArray[Any]:
        """The weight of each training row in the prediction of its leaf; 0 out of bag."""
        return bags if sample_weight is None else bags * sample_weight

    def leaf_values(self) -> list[NDArray[np.float64]]:
        """For each tree, what its leaves add to the prediction: (n_leaves, n_outputs)."""
        raise ValueRefusal(
            f"tree_weights='variance' is for boosted trees, which {self.name} does not have.",
            "Give an array with a weight for each tree.",
        )

    def values_digest(self) -> str | None:
        """A digest of what the leaves predict, which a refit can change while the splits stay."""
        outputs = self.outputs()
        return None if outputs is None else digest(list(outputs.values), outputs.base)

    def structure(self) -> Structure | None:
        """The splits of the trees, or None if the engine does not give them."""
        return None

    def outputs(self) -> Outputs | None:
        """The leaf values that add up to the model's raw answer, or None if no sum gives it."""
        return None

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        """What each of the first `n_trees` trees noted about its training rows, if anything."""
        return []

    def categories(self) -> dict[int, Category]:
        """The columns of X that the model reads as labels, by position."""
        return {}

    def own_columns(self, X: Any) -> Any:
        """The model's columns of X in its order and under X's names, if it takes others too."""
        return X

    def split_points(self) -> dict[int, Floats]:
        """The sorted thresholds on each numeric column of X that reaches the trees unchanged."""
        return {}

    def some_split_points(self) -> dict[int, Floats]:
        """`split_points`, or only a sample of them where all would take long to sort."""
        return self.split_points()

    def stored_matrix(self, kind: str) -> NDArray[np.float64]:
        """The proximity matrix of this kind that the fit itself holds; NaN where undefined."""
        raise ValueRefusal(
            f"{self.name} stores no proximity matrix.", "Give the rows: as_proximity(model, X)."
        )
