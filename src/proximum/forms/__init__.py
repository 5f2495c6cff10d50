"""`Proximity`, its constructors and its forms; saving and loading."""

from proximum.forms.conversions import nystrom, sparsify, symmetrize
from proximum.forms.from_matrices import from_dissimilarity, from_matrix
from proximum.forms.from_trees import as_proximity, from_leaves
from proximum.forms.proximity import Proximity
from proximum.forms.storage import load, save
from proximum.forms.stream import proximity_stream

__all__ = [
    "Proximity",
    "as_proximity",
    "from_dissimilarity",
    "from_leaves",
    "from_matrix",
    "load",
    "nystrom",
    "proximity_stream",
    "save",
    "sparsify",
    "symmetrize",
]
