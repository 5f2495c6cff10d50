"""Spell the cells of a column of labels as a saved model saw them in fitting.

A model that lists its labels is matched against the list. Any other is asked by experiment: a
spelling that it knows sends some row to other leaves than a made-up label does.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proximum.cli.column_types import MISSING, NO_VALUE, as_number, as_text, if_missing
from proximum.cli.names import fold, listed
from proximum.cli.request import Spelling
from proximum.cli.terminal import CommandRefusal
from proximum.types import Codes, Mask

# What pandas.read_csv takes for missing, besides the markers that the command always does.
_PANDAS_MISSING = {"None", "#NA", "#N/A N/A", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN"}
_PANDAS_MISSING |= {"-1.#QNAN"}
_TRUTHS = {"true": True, "t": True, "false": False, "f": False}
_MADE_UP_WORDS, _MADE_UP_NUMBER = "~made up by proximum~", 9_876_543
_TRIAL_ROWS = 1_000

LeafFinder = Callable[[pd.DataFrame], Codes]


class Matched(NamedTuple):
    """A column in the model's labels, and what was not plain about it."""

    column: pd.Series
    unseen: list[Hashable]
    respelled: dict[str, str]  # cells that differ from their label by more than padding


def matched(cells: pd.Series, labels: Sequence[Hashable], spelling: Spelling) -> Matched:
    """The label that each cell means. One that is a label as written stays that label."""
    are_words = any(isinstance(label, str) for label in labels)
    exact = {label for label in labels if isinstance(label, str)}
    by_text, by_likeness = defaultdict(list), defaultdict(list)
    for label in labels:
        by_text[as_text(label)].append(label)
        by_likeness[_likeness(as_text(label), Spelling())].append(label)

    positions, distinct = pd.factorize(cells.astype(object))
    meanings: list[Any] = []
    unseen: list[Hashable] = []
    respelled = {}
    for cell in distinct:
        text = as_text(cell)
        alike = by_text.get(text)
        if cell in exact:
            meanings.append(cell)
        elif not alike and _is_missing(text, spelling, among_words=are_words):
            meanings.append(np.nan)
        elif alike := alike or by_likeness.get(_likeness(text, spelling)):
            if len(alike) > 1:
                raise CommandRefusal(
                    f"{str(cell)!r} in column {cells.name!r} could be any of its labels "
                    f"{listed(alike)}.",
                    "Write it as one of them.",
                )
            meanings.append(alike[0])
            if isinstance(alike[0], str) and as_text(alike[0]) != text:
                respelled[text] = alike[0]
        else:
            stranger = _written(cell) if are_words else _unseen_number(text, cells, spelling)
            meanings.append(stranger)
            unseen.append(stranger)
    values = np.array([*meanings, np.nan], object)[positions]  # -1 where the file has no value
    column = pd.Series(values, cells.index, object, cells.name)
    return Matched(column if are_words else column.infer_objects(), unseen, respelled)


def outside(cells: pd.Series, labels: Sequence[Hashable]) -> Mask:
    """Which cells are neither empty nor, apart from padding, one of the labels."""
    plain = {"", *map(as_text, labels)}
    positions, distinct = pd.factorize(cells.astype(object))
    is_stray = [as_text(cell) not in plain for cell in distinct]
    return np.asarray(np.take([*is_stray, False], positions), bool)


def _likeness(text: str, spelling: Spelling) -> Hashable:
    """What other spellings of a label have in common: 3 for "03" and "3.0", True for "TRUE"."""
    text = text.strip('"').removesuffix(" 00:00:00")  # pandas keeps quotes that follow padding
    number = as_number(text, spelling)
    return _TRUTHS.get(fold(text), fold(text)) if number is None else number


def _is_missing(text: str, spelling: Spelling, *, among_words: bool) -> bool:
    """Whether a cell that is none of the model's labels stands for no value."""
    if not text or text in _PANDAS_MISSING:
        return True
    if text.lower() in (MISSING if among_words else NO_VALUE):
        return True
    number = as_number(text, spelling)
    return any(
        text == marker or (number is not None and number == as_number(marker, spelling))
        for marker in map(as_text, spelling.missing)
    )


def _unseen_number(text: str, cells: pd.Series, spelling: Spelling) -> float:
    """The value of a cell among labels that are numbers."""
    number = as_number(text, spelling)
    if number is None:
        raise CommandRefusal(
            f"its labels of {cells.name!r} are not words, unlike {text[:60]!r}.",
            f"Correct the file, or give {if_missing(text)}.",
        )
    return int(number) if number == number.to_integral_value() else float(number)


def _written(cell: Any) -> str:
    """A cell's text with its padding."""
    return cell if isinstance(cell, str) else as_text(cell)


def spellings_of(cells: pd.Series, spelling: Spelling) -> list[pd.Series]:
    """The ways in which a column of text may have reached the model, the likeliest first.

    They are: as written; with markers as NaN and digits as numbers, as pandas reads it; and each
    of these without padding.
    """
    positions, distinct = pd.factorize(cells.astype(object))
    markers = set(map(as_text, spelling.missing))

    def column(values: list[Any]) -> pd.Series:
        by_row = np.array([*values, np.nan], object)[positions]
        return pd.Series(by_row, cells.index, object, cells.name)

    def as_pandas_reads(texts: list[str]) -> pd.Series:
        gaps = [_is_missing(text.strip(), spelling, among_words=True) for text in texts]
        read = column([np.nan if gap else text for text, gap in zip(texts, gaps, strict=True)])
        if all(gap or text.strip().isdecimal() for text, gap in zip(texts, gaps, strict=True)):
            return read.map(int, na_action="ignore").infer_objects()
        return read

    def as_it_stands(texts: list[str]) -> pd.Series:
        return column([np.nan if text.strip() in markers else text for text in texts])

    written, bare = list(map(_written, distinct)), list(map(as_text, distinct))
    return [
        as_it_stands(written),
        as_pandas_reads(written),
        as_it_stands(bare),
        as_pandas_reads(bare),
    ]


class Trial:
    """Experiments on some rows of a model's input, among them one with each doubtful label."""

    def __init__(self, find_leaves: LeafFinder, X: pd.DataFrame, doubtful: Sequence[str]) -> None:
        rows = [np.random.default_rng(0).permutation(len(X))[:_TRIAL_ROWS]]
        rows += [np.flatnonzero(~X[name].duplicated())[:_TRIAL_ROWS] for name in doubtful]
        self.find_leaves, self.X, self.rows = find_leaves, X, np.unique(np.concatenate(rows))

    def leaves(self, columns: dict[str, pd.Series]) -> Codes | None:
        """The leaves with these columns in place of their namesakes; None if the model objects."""
        sample = self.X.iloc[self.rows].copy()
        for name, column in columns.items():
            sample[name] = column.iloc[self.rows]
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.find_leaves(sample)
        except Exception:  # a pipeline's step can raise anything, and will again on the whole table
            return None

    def leaves_if_unseen(self, name: str, like: pd.Series) -> Codes | None:
        """The leaves if the column held a label, of the type of `like`, that no model knows."""
        if like.dtype.kind in "iuf":
            return self.leaves({name: pd.Series(_MADE_UP_NUMBER, self.X.index)})
        dtype = "category" if like.dtype == "category" else object
        return self.leaves({name: pd.Series(_MADE_UP_WORDS, self.X.index, dtype)})

    def noticed(self, name: str, column: pd.Series) -> Mask:
        """Which rows of the trial the model treats otherwise than if their label were made up."""
        leaves = self.leaves({name: column})
        if leaves is None:
            return np.zeros(len(self.rows), bool)
        if_unseen = self.leaves_if_unseen(name, column)
        if if_unseen is None:  # the model refuses what it does not know, and has taken these
            return np.ones(len(self.rows), bool)
        differs: Mask = (leaves != if_unseen).any(axis=0)
        return differs

    def start(self, options: dict[str, list[pd.Series]]) -> bool:
        """Put into X the first spellings that the model takes; return whether there were any."""
        for rank in range(max(map(len, options.values()), default=1)):
            columns = {name: ways[min(rank, len(ways) - 1)] for name, ways in options.items()}
            if self.leaves(columns) is not None:
                for name, column in columns.items():
                    self.X[name] = column
                return True
        return False

    def refine(self, name: str, ways: list[pd.Series]) -> list[str]:
        """Change a column's spelling where the model knows only another; return what it ignores."""
        current, known = self.leaves({}), self.noticed(name, self.X[name])
        for other in ways:
            if other.equals(self.X[name]) and not other.hasnans:  # to `equals`, None is NaN
                continue
            if known.all() or (leaves := self.leaves({name: other})) is None:
                continue
            if current is not None:
                moved = (leaves != current).any(axis=0)
                if not moved.any() or known[moved].any():
                    continue
            self.X[name], current, known = other, leaves, self.noticed(name, other)
        labels = self.X[name].iloc[self.rows].astype(object)
        return sorted(map(str, set(labels.dropna()) - set(labels[known])))
