"""Tests, agreement and stability."""

from proximum.inference.alignment import cka, rv_coefficient
from proximum.inference.comparison import Comparison, compare
from proximum.inference.mantel import MantelResult, mantel_test
from proximum.inference.n_trees import TreesRequired, n_trees_required
from proximum.inference.procrustes import ProtestResult, protest
from proximum.inference.replicates import Stability, stability
from proximum.inference.variation import PermanovaResult, permanova

__all__ = [
    "Comparison",
    "MantelResult",
    "PermanovaResult",
    "ProtestResult",
    "Stability",
    "TreesRequired",
    "cka",
    "compare",
    "mantel_test",
    "n_trees_required",
    "permanova",
    "protest",
    "rv_coefficient",
    "stability",
]
