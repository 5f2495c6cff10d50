"""Blocks of rows that no permutation leaves."""

import numpy as np

from proximum.inference.formula import Term
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Rows


def block_codes(blocks: list[Rows]) -> Rows:
    """Return the number of each row's block."""
    rows = np.concatenate(blocks)
    codes = np.empty_like(rows)
    codes[rows] = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return codes


def blocks_among(blocks: list[Rows], rows: Rows) -> list[Rows]:
    """Return the blocks that `rows` fall into, as positions in `rows`."""
    codes = block_codes(blocks)[rows]
    order = np.argsort(codes, kind="stable").astype(np.int64)
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def is_constant_within(columns: Array, blocks: list[Rows]) -> bool:
    """Return whether the rows of each block agree in the columns, up to rounding."""
    firsts = np.array([rows[0] for rows in blocks])[block_codes(blocks)]
    gaps = np.abs(columns - columns[firsts])
    return bool((gaps <= 1e-13 * np.ptp(columns, axis=0)).all())


def held_still(design: list[Term], strata: list[Rows] | None) -> dict[str, ValueRefusal]:
    """Return why each term that is constant within every stratum cannot be tested."""
    return {
        term.name: ValueRefusal(
            f"No permutation moves {term.name!r}, which is constant within each of the `strata`, "
            "so it cannot be tested.",
            "If the strata are subjects with several rows each, permanova(..., subjects=) tests "
            "such a term by moving whole subjects.",
        )
        for term in design
        if strata and is_constant_within(term.columns, strata)
    }
