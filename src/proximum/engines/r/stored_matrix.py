"""The proximity matrix that a randomForest fit may hold."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum import runtime
from proximum.runtime.refusals import Caution, ValueRefusal
from proximum.types import Codes

_NAMES = {"oob": "out-of-bag", "inbag": "all-trees"}
_GIVE_ROWS = "give the rows: as_proximity(model, X), with a fit made with keep.forest=TRUE"
_ENTRIES_AT_ONCE = 1_000_000
_WORTH_A_WARNING = 0.05  # expected number of undefined pairs


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    """R's matrix, and what is known about how R made it."""

    values: NDArray[np.float64]
    n_trees: int
    times_out_of_bag: NDArray[Any]
    kind_in_call: str | None  # None where the call passes a variable as `oob.prox`
    combined: bool

    def matrix(self, kind: str, bags: Codes | None) -> NDArray[np.float64]:
        """Return a copy with NaN for undefined pairs, if the matrix is of this kind."""
        if kind != (true_kind := self._kind()):
            raise ValueRefusal(
                f"This fit stores the {_NAMES[true_kind]} proximity, not kind={kind!r}.",
                f"Ask for kind={true_kind!r}, or {_GIVE_ROWS}.",
            )
        runtime.require_memory(self.values.nbytes, "The stored matrix", _GIVE_ROWS.capitalize())
        matrix = np.array(self.values, np.float64, order="C")
        if kind == "oob" and bags is not None:
            out = (bags == 0).astype(np.float32)
            for rows in self._blocks():
                matrix[rows][out[:, rows].T @ out == 0] = np.nan
            np.fill_diagonal(matrix, 1)
        elif kind == "oob" and (expected := self._expected_undefined()) > _WORTH_A_WARNING:
            about = f"{expected:.1f}" if expected < 10 else f"{expected:,.0f}"
            caution = Caution(
                f"With {self.n_trees} trees, about {about} pairs were never out of bag together. R "
                "stored them as 0, and without the bags they cannot be told from true zeros.",
                "Refit with keep.inbag=TRUE or with more trees.",
            )
            warnings.warn(caution, stacklevel=4)
        return matrix

    def _kind(self) -> str:
        """Return the kind, which R does not record: by the values if they decide, else the call."""
        if self.combined:
            raise ValueRefusal(
                "combine() and grow() average the matrices of their parts, which need not give "
                "the proximity of the whole forest.",
                f"Instead, {_GIVE_ROWS}.",
            )
        over_all_trees = False
        for rows in self._blocks():
            counts = self.values[:, rows] * self.n_trees
            if not np.allclose(counts, counts.round(), rtol=0, atol=1e-6):
                return "oob"
            over_all_trees |= (np.gcd(counts.round().astype(np.int64), self.n_trees) == 1).any()
        if self.kind_in_call is not None:
            return self.kind_in_call
        # Out of bag, some pairs would share all trees and none all but one: credible only for two.
        if over_all_trees and self.n_trees > 2:
            return "inbag"
        raise ValueRefusal(
            "Neither the call nor the values show whether the stored matrix is out-of-bag.",
            f"Refit with oob.prox=TRUE or FALSE written out, or {_GIVE_ROWS}.",
        )

    def _expected_undefined(self) -> float:
        """Return the expected number of pairs that were never out of bag together.

        Rows that were out of bag a and b times never met with a hypergeometric probability.
        """
        from scipy.special import gammaln

        times, n_rows = np.unique(self.times_out_of_bag, return_counts=True)
        a, b, top = times[:, None], times, self.n_trees + 1
        apart = np.exp(gammaln(top - a) + gammaln(top - b) - gammaln(top) - gammaln(top - a - b))
        return float(n_rows @ apart @ n_rows - n_rows @ apart.diagonal()) / 2

    def _blocks(self) -> list[slice]:
        return runtime.spans(len(self.values), _ENTRIES_AT_ONCE / len(self.values))
