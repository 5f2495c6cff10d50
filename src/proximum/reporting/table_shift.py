"""How far the rows of a later table have moved, and which of them are novel."""

from typing import Literal, cast

import numpy as np
import pandas as pd

import proximum
from proximum.engines.tables import as_table, take_rows
from proximum.reporting.column_kinds import is_label, kind_of
from proximum.reporting.group_figures import column_parts
from proximum.reporting.predictions import Predicted
from proximum.reporting.records import NovelRow, OutOfRange, SegmentShift, TableShift
from proximum.reporting.row_details import LISTED, RowDetails
from proximum.reporting.segmentation import Segmented
from proximum.reporting.table_and_forests import NewRows

KNOWN_ROWS, SEARCHED_ROWS = 20_000, 5_000
NOVEL = 0.01  # the p-value up to which a row is


def table_shift(
    details: RowDetails, new: NewRows, predicted: Predicted, segmented: Segmented | None
) -> TableShift:
    """Return the move of the new rows, as a whole and one by one."""
    study = details.study
    moved = proximum.shift(study.forest.proximity, new.forest.X, rng=study.seed)
    segments = []
    if segmented is not None:
        known = segmented.found.table["share"].tolist()
        counts = np.bincount(segmented.assign(study, new.table), minlength=len(known))
        segments = [
            SegmentShift(segment=at + 1, known=known[at], new=count / len(new.table))
            for at, count in enumerate(counts.tolist())
        ]
    before, after = predicted.values, predicted.of_whole_model(new.forest).values
    n_searched, n_novel, rows = _novel(details, new)
    return TableShift(
        name=new.name,
        n_rows=len(new.table),
        psi=max(moved.psi, 0),
        size=cast(Literal["small", "moderate", "large"], moved._size),
        pvalue=moved.pvalue,
        prediction_known=None if before is None else float(np.nanmean(before)),
        prediction_new=None if after is None else float(after.mean()),
        columns=column_parts(moved.columns, predicted.output_gaps(moved.columns), by_gap=False),
        segments=segments,
        out_of_range=_out_of_range(study.table[details.inputs], new.table),
        n_searched=n_searched,
        n_novel=n_novel,
        n_expected=NOVEL * n_searched,
        rows=rows,
    )


def _novel(details: RowDetails, new: NewRows) -> tuple[int, int, list[NovelRow]]:
    """Return the numbers of new rows that were searched and that are novel, and the most novel."""
    study = details.study
    known, searched = study.sample(KNOWN_ROWS), study.sample(SEARCHED_ROWS, among=len(new.table))
    X = take_rows(as_table(new.forest.X), searched)
    found = proximum.novelty(study.forest.proximity.subset(known), X).set_axis(searched)
    novel = found[found["pvalue"] <= NOVEL]
    if not study.has_rows:
        return len(searched), len(novel), []
    listed = novel.nsmallest(LISTED, "proximity")
    nearest = [known[[] if pd.isna(at) else [int(at)]] for at in listed["neighbor"]]
    differences = details.differences(listed.index.to_numpy(), nearest, new)
    rows = [
        NovelRow(
            position=row,
            id=new.ids[row],
            pvalue=pvalue,
            differences=differences[at],
            neighbors=details.neighbors(nearest[at], np.full(len(nearest[at]), proximity)),
        )
        for at, (row, proximity, pvalue) in enumerate(listed[["proximity", "pvalue"]].itertuples())
    ]
    return len(searched), len(novel), rows


def _out_of_range(known: pd.DataFrame, new: pd.DataFrame) -> list[OutOfRange]:
    """Return the columns in which new rows have values that no known row has, the worst first."""
    found = []
    for name, before in known.items():
        after = new[name]
        if kind_of(before) == kind_of(after) and kind_of(before) in ("number", "date"):
            is_out = ((after < before.min()) | (after > before.max())).fillna(False)
        elif is_label(before):  # such as free text, which is new in every row
            continue
        else:
            is_out = after.notna() & ~after.astype(object).isin(before.dropna().unique())
        if n_rows := int((is_out | (after.isna() & (not before.hasnans))).sum()):
            found.append(OutOfRange(column=name, n_rows=n_rows, share=n_rows / len(new)))
    return sorted(found, key=lambda column: -column.n_rows)
