"""The type aliases of the library: its arrays, the inputs of its calls and their options."""

import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ForwardRef, Literal, Protocol, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from proximum.core.proximity import Proximity
else:
    Proximity = ForwardRef("Proximity", module="proximum.core.proximity")

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Rows: TypeAlias = NDArray[np.int64]  # positions of rows
Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]  # tree by row: the leaf that the row reaches
Bags: TypeAlias = NDArray[np.unsignedinteger[Any]]  # tree by row: how often the tree drew the row


class Shaped(Protocol):
    """A pandas or Polars frame or series, an array or a SciPy sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Model: TypeAlias = object  # a fitted model; `register_engine` can make any type one
Table: TypeAlias = Shaped | ArrayLike  # rows by columns
Matrix: TypeAlias = Shaped | ArrayLike  # rows by rows
ByRow: TypeAlias = Shaped | ArrayLike | Sequence[Hashable]  # one value for each row
Selection: TypeAlias = Shaped | ArrayLike | slice  # some rows, by position or mask
LabelSelection: TypeAlias = Shaped | Sequence[Hashable] | Hashable  # the same, by label or mask
ProximityLike: TypeAlias = Union[Proximity, Matrix]  # noqa: UP007  (`|` takes no ForwardRef)
Seed: TypeAlias = int | np.integer[Any] | np.random.SeedSequence | np.random.Generator | None
FilePath: TypeAlias = str | os.PathLike[str]

Kind: TypeAlias = Literal["inbag", "oob", "gap", "kerf"]
TreeWeights: TypeAlias = Literal["variance"] | Shaped | Sequence[float] | None
Transform: TypeAlias = Literal["sqrt", "linear"]
EmbeddingMethod: TypeAlias = Literal["classical", "tsne"]
RepairMethod: TypeAlias = Literal["clip", "flip", "shift"]
Correlation: TypeAlias = Literal["pearson", "spearman"]
Alternative: TypeAlias = Literal["greater", "less", "two-sided"]
Adjustment: TypeAlias = Literal["margin", "terms"]
Centre: TypeAlias = Literal["median", "mean"]
Agreement: TypeAlias = Literal["mantel", "cka"]
TreeCountMethod: TypeAlias = Literal["binomial", "blocks"]
TransformerOutput: TypeAlias = Literal["leaves", "kernel", "graph"]
View: TypeAlias = Literal["heatmap", "map", "mds", "network"]
Link: TypeAlias = Literal["identity", "logit", "softmax", "log", "unknown"]
