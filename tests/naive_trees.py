"""The explanations by their definitions, walking each row down each tree."""

import numpy as np
import pandas as pd

from proximum.engines import ensemble_of


class Tree:
    """One tree, with the set of rows that pass through each node."""

    def __init__(self, branches, codes, values):
        self.column, self.children = branches.column, {}
        for node, parent in enumerate(branches.parent[1:], 1):
            self.children.setdefault(int(parent), []).append(node)
        self.rows = np.zeros((len(branches.parent), len(codes)), bool)
        for row, code in enumerate(codes):
            node = branches.leaf_nodes[code]
            while node >= 0:
                self.rows[node, row] = True
                node = branches.parent[node]
        self.output = None if values is None else values[codes]

    def gain(self, node, v, among):
        """The rise in the sum of squares of v, or None if the split does not divide `among`."""
        sides = [self.rows[child] & among for child in self.children[node]]
        if not all(side.any() for side in sides):
            return None
        squares = [
            np.square(v[rows].sum(0)).sum() / rows.sum() for rows in [*sides, sum(sides) > 0]
        ]
        return squares[0] + squares[1] - squares[2]

    def kept_splits(self, most_leaves):
        """The splits that survive pruning, and whether a near tie decided any of it."""
        everyone, kept, ends, is_tied = self.rows[0], [], [0], False
        while True:
            offers = {}
            for node in (node for node in ends if node in self.children):
                v = np.zeros(len(everyone)) if self.output is None else self.output
                gain = self.gain(node, v, everyone)
                worth = self.rows[node].sum() if self.output is None else gain
                offers[node] = np.inf if gain is None else worth
            ranked = sorted(offers, key=lambda node: (-offers[node], node))
            if not ranked or (len(ends) == most_leaves and offers[ranked[0]] < np.inf):
                return kept, is_tied
            if self.output is not None and len(ranked) > 1 and offers[ranked[0]] < np.inf:
                is_tied |= np.isclose(offers[ranked[0]], offers[ranked[1]], 1e-9, 1e-14)
            kept.append(ranked[0])
            ends.remove(ranked[0])
            ends += [child for child in self.children[ranked[0]] if self.rows[child].any()]

    def coarse_leaves(self, most_leaves):
        leaf = np.zeros(self.rows.shape[1], int)
        for node in self.kept_splits(most_leaves)[0]:
            for child in self.children[node]:
                leaf[self.rows[child]] = child
        return leaf


def trees_of(model, *tables):
    """The names of the columns, and the trees with the rows of all the tables."""
    ensemble = ensemble_of(model)
    structure, outputs = ensemble.structure(), ensemble.outputs()
    codes = np.hstack([ensemble.leaves(X) for X in tables])
    values = [None] * len(codes) if outputs is None else outputs.values
    return structure.columns, [
        Tree(*one) for one in zip(structure.trees, codes, values, strict=True)
    ]


def separation(names, trees, a, b, most_leaves=None, weights=None):
    table = pd.DataFrame(0.0, pd.Index(names, tupleize_cols=False), ["separation", "chance"])
    v, among = a.astype(float), a | b
    total = np.square(v[among] - v[among].mean()).sum()
    weights = np.ones(len(trees)) if weights is None else weights
    sums = np.zeros(table.shape)
    for tree, weight in zip(trees, weights / weights.sum(), strict=True):
        for node in tree.children if most_leaves is None else tree.kept_splits(most_leaves)[0]:
            if (gain := tree.gain(node, v, among)) is not None:
                sums[tree.column[node]] += weight * gain / total, weight / (among.sum() - 1)
    return table + sums


def output_gaps(model, names, trees, a, b):
    """Columns by outputs."""
    outputs = ensemble_of(model).outputs()
    gaps = np.zeros((len(names), len(outputs.base)))
    for tree, first in zip(trees, outputs.first, strict=True):
        for node, children in tree.children.items():
            for rows in (tree.rows[child] for child in children if tree.rows[child].any()):
                step = tree.output[rows].mean(axis=0) - tree.output[tree.rows[node]].mean(axis=0)
                excess = rows[a].mean() - rows[b].mean()
                gaps[tree.column[node], first : first + len(step)] += excess * step
    return gaps


def between_groups(K, labels):
    """The share of the variation in a kernel that lies between groups."""
    labels, n = np.asarray(labels), len(K)
    within = sum(
        K[np.ix_(rows, rows)].sum() / rows.sum() for rows in labels == np.unique(labels)[:, None]
    )
    return (within - K.sum() / n) / (K.trace() - K.sum() / n)
