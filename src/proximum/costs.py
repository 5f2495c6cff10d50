"""The measured costs that decide which route a call takes. No route changes a result.

Each group names the function that weighs it and the benchmark that shows it. To see the routes that
a call took, set the logger "proximum" to DEBUG.
"""

import logging

_log = logging.getLogger("proximum")


def choose(route: str, is_cheaper: object) -> bool:
    """Return whether to take a route, and log the choice."""
    _log.debug("%s: %s", route, "yes" if is_cheaper else "no")
    return bool(is_cheaper)


# The size of a task: enough to hide the cost of handing it to a thread (headline.py two_threads).
CELLS_PER_TASK = 2**21
NODES_PER_TASK = 100_000

# Up to here a dense matrix and a dense solver are as fast as the leaves, and compile nothing more
# (classical_scaling, ready_for_products; headline.py start_up).
FEW_ROWS = 256

# Rows of the matrix: bit planes against listing each mate (large_leaves._label; assembly.py).
PLANES_FROM_ROWS = 512  # below this, compiling and packing cost more than they save
PLANE_STEP = 0.6  # comparing two rows in 128 trees, in additions to a mate

# Passes over pairs: compressed rows against dense ones (Form.is_sparse, scan.mostly_zero,
# ready_for_products; survey.py).
SPARSE_ENTRY = 8  # an entry that is listed, in cells of a dense row of bytes
SKIP_ZEROS_BELOW_DENSITY = 0.4  # in a pass that spends several steps on each value
STORE_DENSE_ABOVE_DENSITY = 0.1  # for many products

# Inner products: tree by tree against a pass over the pairs (moments._trees_are_cheaper;
# headline.py growth).
LINEAR_FROM_ROWS = 20_000  # from here, forests of up to the next many trees take linear time
LINEAR_UP_TO_TREES = 256
SMALL_LEAF = 8  # listing the mates in leaves this small is linear too
COUNTS_PER_STEP = 200  # pairs and trees that bit planes compare in the time of one mate
STEPS_TO_COMPARE_TREES = 2**22  # the fixed cost

# Permutations (mantel_null._permuted_sums, permanova_sums; headline.py against_peers, at_100000).
KEEP_MOVING_ROWS_UP_TO_BYTES = 2**29  # beyond this, making them afresh costs little more
REORDER_FROM_ROWS = 2**15  # a permutation outgrows the cache unless like rows stand together
SINGLE_PRECISION_FROM_ROWS = 1000

# Segments: counts of labels by slots against a product for each label (LeafSums.between;
# explanations.py segments).
MOST_GROUP_COUNTS = 2**23

# The map: t-SNE's repulsion on a grid against Barnes and Hut's tree (neighbor_map._t_sne;
# explanations.py maps).
INTERPOLATE_FROM_ROWS = 10_000
