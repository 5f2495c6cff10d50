"""The split at which a tree parts two rows."""

from proximum.kernels.jit import kernel
from proximum.types import Array


@kernel
def add_partings(
    parent: Array,
    column: Array,
    leaf_nodes: Array,
    merged: Array,
    leaves_a: Array,
    leaves_b: Array,
    weight: float,
    separation: Array,
) -> None:
    """Add `weight` to separation[pair, column] for the column on which one tree parts each pair.

    The tree is given as `kernels.nodes` takes it, and the pairs by the leaves of their two rows.
    """
    for pair in range(len(leaves_a)):
        if merged[leaves_a[pair]] == merged[leaves_b[pair]]:
            continue
        a, b = leaf_nodes[leaves_a[pair]], leaf_nodes[leaves_b[pair]]
        # Parents precede children, so the later node is never the common ancestor.
        while a != b:
            if a > b:
                a = parent[a]
            else:
                b = parent[b]
        separation[pair, column[a]] += weight
