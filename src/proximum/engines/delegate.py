"""Ensembles that hand most questions to another."""

from typing import Any

from proximum.engines.ensemble import Ensemble
from proximum.engines.structure import Category, LeafRecord, Outputs, Structure
from proximum.engines.training_rows import no_bags
from proximum.types import Array, Bags, Codes, Floats


class Delegate(Ensemble):
    """Answers as `inner` does, wherever a subclass does not know better."""

    def __init__(self, inner: Ensemble) -> None:
        self.inner = inner
        self.name = inner.name
        self.n_leaves = inner.n_leaves
        self.independent = inner.independent
        self.feature_names = inner.feature_names
        self.n_features = inner.n_features

    def leaves(self, X: Any) -> Codes:
        return self.inner.leaves(X)

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        return self.inner.bags(leaves, check_rows=check_rows)

    def training_weights(self, leaves: Codes, bags: Array, sample_weight: Floats | None) -> Array:
        return self.inner.training_weights(leaves, bags, sample_weight)

    def leaf_values(self) -> list[Floats]:
        return self.inner.leaf_values()

    def values_digest(self) -> str | None:
        return self.inner.values_digest()

    def structure(self) -> Structure | None:
        return self.inner.structure()

    def outputs(self) -> Outputs | None:
        return self.inner.outputs()

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        return self.inner.leaf_records(n_trees)

    def categories(self) -> dict[int, Category]:
        return self.inner.categories()

    def split_points(self) -> dict[int, Floats]:
        return self.inner.split_points()

    def some_split_points(self) -> dict[int, Floats]:
        return self.inner.some_split_points()


class WithoutBags(Delegate):
    """Refuses the out-of-bag kinds, with the `cause` and the `remedy` that `no_bags` takes."""

    def __init__(self, inner: Ensemble, cause: str, remedy: str) -> None:
        super().__init__(inner)
        self.cause, self.remedy = cause, remedy

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        raise no_bags(self.name, self.cause, self.remedy)


class WithUnknownLink(Delegate):
    """A model whose prediction is some function of that of `inner`, such as a calibration."""

    def outputs(self) -> Outputs | None:
        outputs = self.inner.outputs()
        return None if outputs is None else outputs._replace(link="unknown")
