"""Products with a proximity: sum the rows of V by leaf, then spread the totals back.

Slots are as in `index`. `weights`, if given, holds a weight for each tree and row.
"""

import numpy as np

from proximum.kernels.jit import Array, kernel


@kernel
def _add_rows(codes: Array, V: Array, totals: Array) -> None:
    for i in range(len(codes)):
        code = codes[i]
        for c in range(V.shape[1]):
            totals[code, c] += V[i, c]


@kernel
def sum_by_leaf(
    codes: Array, weights: Array | None, offsets: Array, V: Array, totals: Array
) -> None:
    """Add the rows of V to the totals of their leaves."""
    for t in range(len(codes)):
        tree = totals[offsets[t] - offsets[0] : offsets[t + 1] - offsets[0]]
        if weights is not None:
            for i in range(len(V)):
                for c in range(V.shape[1]):
                    tree[codes[t, i], c] += weights[t, i] * V[i, c]
        elif V.shape[1] > 1:
            _add_rows(codes[t], V, tree)
        else:
            column, sums, at = V.reshape(len(V)), tree.reshape(len(tree)), codes[t]
            whole = len(V) - len(V) % 4
            for i in range(np.uint64(whole // 4)):  # loads before stores, as in `mates`
                k = np.uint64(4) * i
                k1, k2, k3 = k + np.uint64(1), k + np.uint64(2), k + np.uint64(3)
                a, b, d, e = at[k], at[k1], at[k2], at[k3]
                sums[a] += column[k]
                sums[b] += column[k1]
                sums[d] += column[k2]
                sums[e] += column[k3]
            for rest in range(whole, len(V)):
                sums[at[rest]] += column[rest]


@kernel
def spread(
    codes: Array, weights: Array | None, offsets: Array, totals: Array, first: int, out: Array
) -> None:
    """Add to out[i - first] the totals of row i's leaves."""
    for t in range(len(codes)):
        tree, at = totals[offsets[t] : offsets[t + 1]], codes[t, first : first + len(out)]
        if weights is None and out.shape[1] == 1:
            column, sums = out.reshape(len(out)), tree.reshape(len(tree))
            for i in range(len(out)):
                column[i] += sums[at[i]]
        else:
            for i in range(len(out)):
                amount = 1.0 if weights is None else weights[t, first + i]
                for c in range(out.shape[1]):
                    out[i, c] += amount * tree[at[i], c]


@kernel
def square_totals(
    codes: Array, offsets: Array, leaf_weights: Array | None, V: Array, totals: Array, out: Array
) -> None:
    """Add v'Pv to `out` for each column v of V. `totals` is zeroed scratch for one tree."""
    for t in range(len(codes)):
        _add_rows(codes[t], V, totals)
        for leaf in range(offsets[t + 1] - offsets[t]):
            weight = 1.0 if leaf_weights is None else leaf_weights[offsets[t] + leaf]
            for c in range(V.shape[1]):
                out[c] += weight * np.float64(totals[leaf, c]) ** 2
                totals[leaf, c] = 0
