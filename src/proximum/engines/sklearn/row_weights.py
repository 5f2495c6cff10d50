"""Find the weight that each training row had in each tree, and prove it from the leaves."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.engines.sklearn.draws import Draws
from proximum.engines.sklearn.trees import at_leaves
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Codes, Floats

_ROUNDING = 1e-10  # of a tree's whole weight
_SOLVER_STEPS = 500
_BYTES_TO_FIND_CLASSES = 40  # for each row and tree


def leaf_gaps(leaves: Codes, weights: NDArray[Any], recorded: Sequence[NDArray[Any]]) -> Floats:
    """For each tree, how far in all the weight in its leaves is from what it recorded."""
    spans = runtime.spans(len(leaves), costs.CELLS_PER_TASK / leaves.shape[1])
    parts = [(leaves[trees], weights[trees], recorded[trees]) for trees in spans]
    return np.concatenate(list(runtime.each(_gaps, (), parts, "Checking rows")))


def _gaps(part: tuple[Any, Any, Any]) -> list[float]:
    """`leaf_gaps` for some trees, given their leaves, weights and records."""
    return [
        np.abs(np.bincount(codes, weights, len(totals)) - totals).sum()
        for codes, weights, totals in zip(*part, strict=True)
    ]


def recover_weights(
    trees: list[Any],
    draws: Draws,
    weighs_classes: bool,
    leaves: Codes,
    bags: NDArray[Any],
    sample_weight: Floats | None,
) -> NDArray[Any]:
    """The first guess at the weights that adds up to what every leaf recorded."""
    recorded = [at_leaves(tree, "weighted_n_node_samples") for tree in trees]
    totals = np.array([weights.sum() for weights in recorded])
    n_classes = int(np.prod(trees[0].n_classes)) if weighs_classes else 1
    unused = sample_weight is None or _ruled_the_draw(sample_weight, draws, n_classes)
    by_class = weighs_classes and not (draws.by_weight and draws.weighs_classes)
    are_counts = (bags.sum(axis=1) == totals).all() and not any((w % 1).any() for w in recorded)
    if unused and are_counts and not by_class:
        return bags  # settled without the leaves, so also for rows that check_rows=False let by

    def guesses() -> Iterator[NDArray[Any]]:
        """The weights that the trees may have had, the cheapest first."""
        n_bytes = (_BYTES_TO_FIND_CLASSES if by_class else 8) * bags.size
        runtime.require_memory(n_bytes, "Weighing the training rows", "Use kind='oob'")
        base = bags if unused else bags * sample_weight
        yield base
        if by_class and trees[0].n_outputs == 1:
            if sample_weight is not None:
                yield _balanced(bags, np.unique(sample_weight, return_inverse=True)[1])
            yield _by_class(trees, leaves, base)

    for weights in guesses():
        if (leaf_gaps(leaves, weights, recorded) <= _ROUNDING * totals).all():
            return weights
    advice = "Give the `sample_weight` that the model was fitted with"
    if by_class:
        advice += (
            ", times the weight of each row's class (for 'balanced_subsample', any numbers that "
            "differ from class to class and not within one)"
        )
    if sample_weight is None:
        raise ValueRefusal(
            "The model does not reveal the weights of its training rows.", f"{advice}."
        )
    raise ValueRefusal(
        "`sample_weight` does not match the weights in the model's leaves.", f"{advice}."
    )


def _ruled_the_draw(sample_weight: Floats, draws: Draws, n_classes: int) -> bool:
    """Whether these weights, times a number for each class, were the chances of being drawn."""
    if not draws.by_weight:
        return False
    chances = np.ones(len(sample_weight)) if draws.chances is None else draws.chances
    given = sample_weight > 0
    if chances[~given].any() or not given.any():
        return False
    ratios = np.sort(chances[given] / sample_weight[given])
    n_ratios = 1 + np.count_nonzero(np.diff(ratios) > 1e-6 * ratios[1:])  # allows for float32
    return bool(n_ratios <= (n_classes if draws.weighs_classes else 1))


def _balanced(bags: NDArray[Any], classes: NDArray[np.intp]) -> Floats:
    """The weights of class_weight='balanced_subsample': every class drawn has the same total."""
    weights = bags.astype(np.float64)
    for row in weights:
        drawn = np.bincount(classes, row)
        row *= (drawn.sum() / np.count_nonzero(drawn) / drawn.clip(1))[classes]
    return weights


def _by_class(trees: list[Any], leaves: Codes, base: NDArray[Any]) -> Floats:
    """`base` times each tree's class weights, with the classes read from the leaves."""
    masses = [
        at_leaves(tree, "value")[:, 0] * at_leaves(tree, "weighted_n_node_samples")[:, None]
        for tree in trees
    ]
    classes = _classes(masses, leaves, base)
    weights = base.astype(np.float64)
    for row, mass in zip(weights, masses, strict=True):
        drawn = np.bincount(classes, row, mass.shape[1])
        row *= (mass.sum(axis=0) / np.where(drawn > 0, drawn, 1))[classes]
    return weights


def _classes(masses: list[Floats], leaves: Codes, base: NDArray[Any]) -> NDArray[np.intp]:
    """The class of each training row, from the weight of each class in each leaf.

    A row is of no class that one of its leaves lacks, which settles most rows. The others are the
    unknowns of a linear system, with an equation for each leaf.
    """
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    rows = np.arange(leaves.shape[1], dtype=np.int32)
    blocks = []  # for each tree, the weight of each row in each leaf
    for codes, weights, mass in zip(leaves, base, masses, strict=True):
        drawn = weights > 0
        entries = weights[drawn], (codes[drawn], rows[drawn])
        blocks.append(sparse.csr_array(entries, shape=(len(mass), len(rows)), dtype=float))
    members = sparse.vstack(blocks, format="csr")
    lacks_class = np.concatenate(masses) == 0
    shares = (members.T @ lacks_class == 0).astype(np.float64)
    unsettled = shares.sum(axis=1) > 1
    if 0 < unsettled.sum() <= members.shape[0]:
        # Undo each tree's class weights: those that turn its masses into its counts of rows.
        counts = np.concatenate(
            [
                mass * np.linalg.lstsq(mass, block.sum(axis=1))[0]
                for mass, block in zip(masses, blocks, strict=True)
            ]
        )
        shares[unsettled] = 0
        system, rest = members[:, unsettled], counts - members @ shares
        for label, target in enumerate(rest.T):
            shares[unsettled, label] = lsqr(system, target, iter_lim=_SOLVER_STEPS)[0]
    classes: NDArray[np.intp] = shares.argmax(axis=1)
    return classes
