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

# LightGBM's leaves: a sieve against its own walk (sieve_for; survey.py).
SIEVE_FROM_ROWS = 2000
SIEVE_COLUMNS = 200
SIEVE_CELLS_PER_WALK = 8  # of the sieve's making, for one row in one tree

# Rows of the matrix: bit planes against listing each mate (large_leaves._label; assembly.py).
PLANES_FROM_ROWS = 512  # below this, compiling and packing cost more than they save
PLANE_STEP = 0.6  # comparing two rows in 128 trees, in additions to a mate
PLAIN_CELL = 0.1  # clearing a count and looking at it, in the same

# A scan of the rows, in nanoseconds of one core (Form.scan_time; boosted.py routes).
LISTED_ENTRY = 8.0
DENSE_ENTRY = 1.0  # a float
COUNTED_MATE = 1.8
WEIGHTED_MATE = 0.6

# Neighbours: a search against that scan, in nanoseconds (leaf_search; boosted.py routes).
INDEX_START = 2e6
INDEXED_BYTE = 17.0  # of leaf codes
SCAN_OVER_INDEX = 12  # only a scan this much dearer is worth an index that may not help
SEARCHED_BYTE = 0.03
SEARCHED_WEIGHTED_BYTE = 0.06
HEAP_ENTRY = 200.0
COUNTING_SORT_FROM_SHARE = 0.02  # of the columns, as neighbours of each row

# Passes over pairs: compressed rows against dense ones (Form.is_sparse, scan.mostly_zero,
# ready_for_products; survey.py).
SPARSE_ENTRY = 8  # an entry that is listed, in cells of a dense row of bytes
SKIP_ZEROS_BELOW_DENSITY = 0.4  # in a pass that spends several steps on each value
STORE_DENSE_ABOVE_DENSITY = 0.1  # for many products

# Inner products: tree by tree against a pass over the pairs, in nanoseconds (pair_moments;
# boosted.py routes).
TREE_PAIRS_START = 4e6
ROW_IN_TREE_PAIR = 1.3

# Permutations (mantel_null._permuted_sums, permanova_sums; headline.py against_peers, at_100000).
KEEP_MOVING_ROWS_UP_TO_BYTES = 2**29  # beyond this, making them afresh costs little more
REORDER_FROM_ROWS = 2**15  # a permutation outgrows the cache unless like rows stand together
SINGLE_PRECISION_FROM_ROWS = 1000
COUNTED_PAIR = 0.65  # in rows of a tree (is_cheaper_by_pairs)

# Segments: counts of labels by slots against a product for each label (LeafSums.between;
# explanations.py segments).
MOST_GROUP_COUNTS = 2**23

# The map: t-SNE's repulsion on a grid against Barnes and Hut's tree (neighbor_map._t_sne;
# explanations.py maps).
INTERPOLATE_FROM_ROWS = 10_000

# Sums of squares by row: tree by tree against a scan, in nanoseconds (entrywise; boosted.py
# routes).
ENTRYWISE_START = 2e7
ROW_IN_LANES = 18.0  # a row of a cell, in 16 trees
ROW_IN_LANES_ALONE = 35.0  # the same without a table, which deep trees cannot have
TABLE_CELL = 0.08
MOST_TABLE_CELLS = 2**20  # for one tree
MULTIPLIED_ENTRY = 0.1  # in a scan, for each column

# Out-of-bag rows: listing the mates against dense rows (OutOfBag.sparse_cost; boosted.py bagged).
LIST_OUT_OF_BAG_FROM_ROWS = 4000
