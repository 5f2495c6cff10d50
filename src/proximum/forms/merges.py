"""The look-up from a model's leaves to those of its pruned trees."""

import numpy as np

from proximum.engines import code_dtype
from proximum.forms.form import Stored, require_shape, require_sound
from proximum.forms.leaves import Leaves
from proximum.types import Array, Ints


class Merges(Stored):
    """For each slot of the model's leaves, the code of the merged leaf; and the merged counts.

    Each tree's last slot stands for absent rows. The model's leaves have none, so any code will do.
    """

    def __init__(self, lookup: Array, n_leaves: Ints) -> None:
        self.n_leaves = np.asarray(n_leaves, np.int64)
        self.lookup = lookup.astype(code_dtype(self.n_leaves), copy=False)

    def apply(self, leaves: Leaves) -> Leaves:
        """Return the merged leaves of rows whose leaves in the model are given."""
        require_shape(self.lookup, (leaves.offsets[-1],), "the merged leaves")
        codes = np.empty(leaves.codes.shape, self.lookup.dtype)
        for tree, start in enumerate(leaves.offsets[:-1]):
            codes[tree] = self.lookup[start:].take(leaves.codes[tree])
        return Leaves(codes, self.n_leaves)

    def verify_for(self, n_model_leaves: Ints) -> None:
        """Refuse a look-up from a file that does not fit a model with these numbers of leaves."""
        require_shape(self.n_leaves, n_model_leaves.shape, "the merged leaves")
        limits = np.repeat(self.n_leaves, n_model_leaves + 1)
        require_shape(self.lookup, limits.shape, "the merged leaves")
        is_absent = np.zeros(len(limits), bool)
        is_absent[np.cumsum(n_model_leaves + 1) - 1] = True
        require_sound(((self.lookup < limits) | is_absent).all(), "the merged leaves")
