"""What is known about a matrix. Statistics decide from this, never from how it was made."""

from dataclasses import dataclass, replace
from typing import Protocol


class Truth(Protocol):
    """A bool, or an object that works out which it is when it is tested."""

    def __bool__(self) -> bool: ...


@dataclass(frozen=True)
class TreeShare:
    """Each entry is a plain share of trees, and so a binomial mean if they are `independent`."""

    n_trees: int | None  # None if it differs from pair to pair, as out of bag
    independent: Truth


@dataclass(frozen=True, kw_only=True)
class Properties:
    """The mathematical properties of a matrix. False means "not known to be so".

    No field has a default. A conversion starts from its source's record and changes what it
    breaks, so that nothing is lost by omission.
    """

    symmetric: bool
    is_distance: bool
    is_kernel: bool  # positive semi-definite
    is_indefinite: bool  # of a sort that has negative eigenvalues as a rule
    is_out_of_bag: bool  # of trees that did not draw the row, and so have not memorised it
    is_nonnegative: bool
    gives_distances: bool  # no two rows are more alike than each is to itself, on average
    needs_unit_diagonal: bool  # rows differ in scale, as in KeRF, until the diagonal is 1
    is_thinned: bool  # a 0 may stand for a small entry that was dropped
    tree_share: TreeShare | None


SIMILARITY = Properties(
    symmetric=True,
    is_distance=False,
    is_kernel=False,
    is_indefinite=False,
    is_out_of_bag=False,
    is_nonnegative=False,
    gives_distances=False,
    needs_unit_diagonal=False,
    is_thinned=False,
    tree_share=None,
)
DISTANCE = replace(SIMILARITY, is_distance=True, is_nonnegative=True, gives_distances=True)


def of_shared_leaves(*, symmetric: bool, tree_share: TreeShare | None = None) -> Properties:
    """Return the properties of a sum over trees of positive amounts for shared leaves."""
    return replace(
        SIMILARITY,
        symmetric=symmetric,
        is_kernel=symmetric,
        is_nonnegative=True,
        gives_distances=True,
        tree_share=tree_share,
    )


def of_out_of_bag(*, symmetric: bool, tree_share: TreeShare | None) -> Properties:
    """Return the properties of a share of the trees that drew neither row."""
    in_bag = of_shared_leaves(symmetric=symmetric, tree_share=tree_share)
    return replace(in_bag, is_kernel=False, is_indefinite=True, is_out_of_bag=True)


def of_kernel_from(source: Properties) -> Properties:
    """Return the properties of a kernel with other entries than `source`, but on its scale."""
    return replace(
        SIMILARITY,
        is_kernel=True,
        gives_distances=True,
        is_out_of_bag=source.is_out_of_bag,
        needs_unit_diagonal=source.needs_unit_diagonal,
    )
