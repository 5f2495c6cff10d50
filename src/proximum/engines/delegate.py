"""Ensembles that hand most questions to another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.ensemble import Ensemble
from proximum.types import Codes


class Delegate(Ensemble):
    """Answers as `inner` does, wherever a subclass does not know better."""

    def __init__(self, inner: Ensemble) -> None:
        self.inner = inner
        self.name, self.n_leaves, self.independent = inner.name, inner.n_leaves, inner.independent
        self.feature_names, self.n_features = inner.feature_names, inner.n_features

    def leaves(self, X: Any) -> Codes:
        return self.inner.leaves(X)

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def bags(self, leaves: Codes, *, check_rows: bool) -> NDArray[np.unsignedinteger[Any]]:
        return self.inner.bags(leaves, check_rows=check_rows)

    def training_weights(
        self, leaves: Codes, bags: NDArray[Any], sample_weight: NDArray[np.float64] | None
    ) -> NDArray[Any]:
        return self.inner.training_weights(leaves, bags, sample_weight)

    def leaf_values(self) -> list[NDArray[np.float64]]:
        return self.inner.leaf_values()


class WithoutBags(Delegate):
    """Refuses the out-of-bag kinds. `reason` gives the cause, and then a way out."""

    def __init__(self, inner: Ensemble, reason: str) -> None:
        super().__init__(inner)
        self.reason = reason

    def bags(self, leaves: Codes, *, check_rows: bool) -> NDArray[np.unsignedinteger[Any]]:
        raise ValueError(
            f"No row is known to be out of bag in this {self.name}: {self.reason}, "
            "or use kind='inbag' or kind='kerf'."
        )
