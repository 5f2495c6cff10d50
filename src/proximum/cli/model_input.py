"""Send the table through a saved model: its columns, in its order and in its spelling."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import proximum
from proximum.cli.column_types import as_text, if_missing, utc_offset
from proximum.cli.model_files import load_model
from proximum.cli.model_labels import Trial, matched, outside, spellings_of
from proximum.cli.names import ROW_NAME, find, fold, listed
from proximum.cli.request import Request
from proximum.cli.split_sources import check_split_sources
from proximum.cli.terminal import CommandRefusal
from proximum.core.display import counted
from proximum.engines import ensemble_of
from proximum.engines.columns import r_spellings, underscored
from proximum.engines.r.forest import RForest
from proximum.engines.r.prepared import PreparedForest, for_table
from proximum.engines.structure import Category
from proximum.reporting import Forest, is_label, kind_of, noting
from proximum.reporting.library_messages import reason_of
from proximum.runtime.refusals import Refusal
from proximum.types import Codes

_UNNAMED_IN_PANDAS = "Unnamed: 0"
_MOST_CODES = 50  # distinct whole numbers that may be labels
_MOST_GUESSES = 30  # columns of them that are tried as text, each in a few passes through the trees


class SavedModel:
    """A model from a file, and its part in one request. What is doubtful goes into `cautions`."""

    def __init__(self, path: Path, request: Request, cautions: list[str]) -> None:
        self.path, self.request, self.cautions = path, request, cautions
        self.doubts: list[str] = []  # such as that another version of its library saved it
        with noting(self.doubts):
            self.model = load_model(path, request.marker)
        cautions.extend(self.doubts)
        with noting(cautions), self._blaming_version():
            try:
                self.ensemble = ensemble_of(self.model)
            except Refusal as refusal:
                raise CommandRefusal(f"{path} cannot be used: {refusal.reason}") from None
        self.columns: list[str] = []

    @property
    def is_nameless(self) -> bool:
        return self.ensemble.feature_names is None

    def find_columns(self, names: list[str], spare: list[str]) -> None:
        """Set `columns` to the model's among `names`. Those of `spare` have no other role."""
        with self._explaining():
            if isinstance(self.ensemble, RForest):
                self.model = self.ensemble = for_table(self.ensemble, names)
            if self.ensemble.feature_names is not None:
                self.columns = [_table_name(name, names) for name in self.ensemble.feature_names]
                return
            given = [find(name, names, "--columns") for name in self.request.columns]
            self.columns, n_wanted = given or spare, self.ensemble.n_features
            if n_wanted not in (None, len(self.columns)):
                source = "--columns names" if given else "the table has"
                raise CommandRefusal(
                    f"it takes {counted(n_wanted or 0, 'column')} and stores no names for them, "
                    f"while {source} {len(self.columns)}: {listed(self.columns)}.",
                    "Name them in the order of the fit with --columns A,B,C.",
                )

    @cached_property
    def categories(self) -> dict[str, Category]:
        """The table's columns that the model reads as labels, once they have been found."""
        return {self.columns[at]: found for at, found in self.ensemble.categories().items()}

    def forest(
        self, cells: pd.DataFrame, typed: pd.DataFrame, levels: dict[str, list[str]]
    ) -> Forest:
        """The model with the proximity of the rows, given them both as written and as typed."""
        with noting(self.cautions), self._explaining(typed):
            self._declare_numbers()
            table = self._input(cells, typed, levels)
            X = self._as_taken(table)
            is_order_assumed = self.is_nameless and not self.request.columns
            proximity = proximum.as_proximity(self.ensemble, X, check_rows=is_order_assumed)
            if is_order_assumed:
                check_split_sources(table, self.ensemble.some_split_points())
        if is_order_assumed:
            self._caution(
                f"stores no column names, so it was given {listed(self.columns)} in that order; "
                "--columns gives another."
            )
        name = self.path.name
        return Forest(
            origin=f"Read from {name}.",
            file=name,
            model=self.model,
            X=X,
            columns=self.columns,
            proximity=proximity,
        )

    def _declare_numbers(self) -> None:
        """Tell an R fit, which may not record it, that the columns of --number were no factors."""
        if isinstance(self.ensemble, RForest | PreparedForest) and self.ensemble.predictors:
            numbers = set(map(fold, self.request.spelling.number))
            pairs = zip(self.ensemble.predictors, self.columns, strict=True)
            theirs = [predictor.name for predictor, name in pairs if fold(name) in numbers]
            self.model = self.ensemble = self.ensemble.with_levels(dict.fromkeys(theirs))

    def _input(
        self, cells: pd.DataFrame, typed: pd.DataFrame, levels: dict[str, list[str]]
    ) -> pd.DataFrame:
        """The model's columns under the table's names, each as it was in fitting."""
        X = pd.DataFrame({name: _as_read(cells[name], typed[name]) for name in self.columns})
        categories = self._checked_categories(X, cells, typed)
        for name, category in categories.items():
            if category.labels is not None:
                X[name] = self._labelled(cells[name], category)
        others = [name for name in X if name not in categories]
        if any(name in levels or kind_of(typed[name]) == "text" for name in others):
            self._place_stored_labels(X, cells, categories, levels)

        unlisted, second_guesses = {}, {}
        maybe_codes = self._maybe_codes(X)
        for name, column in X.items():
            category = categories.get(name, Category(None))
            if category.labels is not None:
                if column.dtype == object and column.hasnans:  # encoders keep None and NaN apart
                    second_guesses[name] = column.where(column.notna(), None)
            elif name in levels:
                given = Category(levels[name], needs_dtype=True)
                X[name] = self._labelled(cells[name], given, given=True)
            elif name in categories or kind_of(typed[name]) == "text":
                unlisted[name] = self._spellings(cells[name], typed[name], category)
                X[name] = unlisted[name][0]
            elif name in maybe_codes:  # a step of the model's own may look them up as text
                second_guesses[name] = spellings_of(cells[name], self.request.spelling)[0]
        if unlisted or second_guesses:
            self._try_spellings(X, unlisted, second_guesses, typed)
        return X

    def _maybe_codes(self, X: pd.DataFrame) -> list[str]:
        """The first columns of few whole numbers that may not reach the trees as numbers."""
        few = [name for name in X.select_dtypes("integer") if X[name].nunique() <= _MOST_CODES]
        split = {self.columns[at] for at in self.ensemble.some_split_points()} if few else set()
        return [name for name in few if name not in split][:_MOST_GUESSES]

    def _spellings(self, cells: pd.Series, typed: pd.Series, category: Category) -> list[pd.Series]:
        """The ways in which a column of labels may have reached the model, the likeliest first."""
        ways = spellings_of(cells, self.request.spelling)
        if kind_of(typed) != "text":
            ways.insert(0, _as_read(cells, typed))
        return [way.astype("category") for way in ways] if category.needs_dtype else ways

    def _checked_categories(
        self, X: pd.DataFrame, cells: pd.DataFrame, typed: pd.DataFrame
    ) -> dict[str, Category]:
        """The model's categories, less the labels of any that a step of its own first rewrites.

        That shows when the model responds to cells that are not among the labels.
        """
        categories = dict(self.categories)
        strays = {
            name: rows
            for name, category in categories.items()
            if category.labels is not None and (rows := outside(cells[name], category.labels)).any()
        }
        if not strays:
            return categories
        as_written = X.copy()
        for name, category in categories.items():
            as_written[name] = self._spellings(cells[name], typed[name], category)[0]
        trial = Trial(self._leaves, as_written, list(strays))
        for name, rows in strays.items():
            # 1.50 is no stray if 1.5 is a label.
            column = as_written[name]
            if kind_of(typed[name]) != "text":
                rows = rows & (column.notna() & ~column.isin(categories[name].labels)).to_numpy()
            if rows.any() and trial.noticed(name, column)[rows[trial.rows]].any():
                categories[name] = categories[name]._replace(labels=None)
        return categories

    def _labelled(self, cells: pd.Series, category: Category, *, given: bool = False) -> pd.Series:
        """The cells as the category's labels, which are the model's or were `given` by --levels."""
        labels = [label for label in category.labels or () if not pd.isna(label)]
        column, unseen, respelled = matched(cells, labels, self.request.spelling)
        if unseen:
            gap = f"{cells.name!r} as {listed(labels)}, not {listed(unseen)}."
            if given:
                raise CommandRefusal(f"--levels gives {gap}", _if_missing(unseen))
            if len(set(unseen)) == column.nunique():
                raise CommandRefusal(f"it knows {gap}", "Write the labels as it knows them.")
            self._caution(f"knows {gap}")
        if respelled:
            self._caution(
                f"has not seen {listed(list(respelled))} in {cells.name!r}, and was given its "
                f"{listed(list(respelled.values()))} instead."
            )
        if category.needs_dtype:
            return column.astype(pd.CategoricalDtype(list(dict.fromkeys([*labels, *unseen]))))
        return column

    def _place_stored_labels(
        self,
        X: pd.DataFrame,
        cells: pd.DataFrame,
        categories: dict[str, Category],
        levels: dict[str, list[str]],
    ) -> None:
        """Give labels that the model stores without their column to the one that shows them."""
        while refusal := self._refusal_of(X.head(1)):
            if refusal.code != "unknown_levels" or "labels" not in refusal.details:
                return
            category = Category(refusal.details["labels"], needs_dtype=True)
            words = {as_text(label) for label in category.labels or () if isinstance(label, str)}
            candidates = [self._column(key) for key in refusal.details["candidates"]]
            chosen = [
                name
                for name in candidates
                if name not in categories
                and (name in levels or (X[name].dtype == object and words & set(X[name])))
            ]
            if not chosen:
                return
            categories[chosen[0]] = category
            X[chosen[0]] = self._labelled(cells[chosen[0]], category)

    def _try_spellings(
        self,
        X: pd.DataFrame,
        unlisted: dict[str, list[pd.Series]],
        second_guesses: dict[str, pd.Series],
        typed: pd.DataFrame,
    ) -> None:
        """Give X the spellings that the model responds to, and report the labels it ignores."""
        trial = Trial(self._leaves, X, [*unlisted, *second_guesses])
        is_taken = trial.start(unlisted)
        for name, column in second_guesses.items():
            trial.refine(name, [column])
        for name, ways in unlisted.items() if is_taken else ():
            labels = trial.refine(name, ways)
            needs_order = X[name].dtype == "category" and self.categories[name].labels is None
            # If the model takes any categories, it has not checked our guess at their order.
            if needs_order and trial.leaves_if_unseen(name, X[name]) is not None:
                raise CommandRefusal(f"it stores no labels for {name!r}.", _give_levels(name))
            if labels and hasattr(self.ensemble, "knows"):  # CatBoost keeps hashes of some labels
                seen = self.ensemble.knows(self.columns.index(name), labels)
                labels = [label for label, known in zip(labels, seen, strict=True) if not known]
            if labels and (name in self.categories or not is_label(typed[name])):
                self._caution(
                    f"does not list the labels of {name!r}, and treats {listed(labels)} as it "
                    "would a label that it has not seen."
                )

    def _as_taken(self, X: pd.DataFrame) -> Any:
        """The input under the model's own names, or as an array if it was fitted on one."""
        if self.ensemble.feature_names is not None:
            return X[self.columns].set_axis(list(self.ensemble.feature_names), axis=1)
        X = X[self.columns].set_axis(range(len(self.columns)), axis=1)
        if any(dtype == "category" for dtype in X.dtypes):
            return X
        if all(dtype.kind in "biuf" for dtype in X.dtypes):
            return X.to_numpy(np.result_type(*X.dtypes))
        return X.to_numpy()

    def _leaves(self, X: pd.DataFrame) -> Codes:
        return self.ensemble.leaves(self._as_taken(X))

    def _refusal_of(self, X: pd.DataFrame) -> Refusal | None:
        """Why the model refuses these rows, if it does so on purpose."""
        with suppress(Exception), noting([]):  # anything else will recur on the whole table
            try:
                self._leaves(X)
            except Refusal as refusal:
                return refusal
        return None

    def _column(self, key: Hashable) -> str:
        """The table's name for a column that the model calls by its own name or by position."""
        theirs: Sequence[Hashable] = self.ensemble.feature_names or range(len(self.columns))
        by_key = dict(zip(map(str, theirs), self.columns, strict=True))
        return by_key.get(str(key), str(key))

    def _caution(self, text: str) -> None:
        self.cautions.append(f"{self.path.name} {text}")

    @contextmanager
    def _blaming_version(self) -> Iterator[None]:
        """Explain a missing part of the model by what was doubtful about its file, if anything."""
        try:
            yield
        except AttributeError as error:
            if not self.doubts:
                raise
            raise CommandRefusal(
                f"{self.doubts[0]} It fails here: {reason_of(error)}.",
                "Install that version, or have the model exported to ONNX.",
            ) from None

    @contextmanager
    def _explaining(self, typed: pd.DataFrame | None = None) -> Iterator[None]:
        """Put the errors of the block in terms of the model's file and of the command's options."""
        try:
            with self._blaming_version():
                yield
        except (ValueError, TypeError, KeyError) as error:
            raise CommandRefusal(
                f"{self.path} does not fit the table: {reason_of(error)}",
                self._way_out(error, typed),
            ) from None

    def _way_out(self, error: Exception, typed: pd.DataFrame | None) -> str:
        """What the command's user can do about an error of the model's."""
        if isinstance(error, CommandRefusal):
            return error.way_out
        if isinstance(error, Refusal):
            details = error.details
            if error.code == "column_order":
                return (
                    f"It was given {listed(self.columns)}. Name its columns in the order of the "
                    "fit with --columns A,B,C."
                )
            if error.code == "unknown_levels":
                name = self._column(details["column"])
                if details.get("may_be_number"):
                    return f"{_give_levels(name)} If it was a number, give --number {name!r}."
                if len(details.get("candidates", ())) > 1:
                    return "Give that one's labels, as --levels 'COL=A,B,C'."
                return _give_levels(name)
            if error.code == "missing_marker":
                value = f"{details['value']:.9g}"
                return (
                    f"Give --marker {value} (or --missing {value}, for the whole table) if it "
                    "did, or --marker nan if it is an ordinary number."
                )
            if error.code == "unseen_labels":
                return _if_missing(details.get("labels", ["LABEL"]))
        if typed is not None:
            others = [name for name in self.columns if name not in self.categories]
            if suspects := [name for name in others if kind_of(typed[name]) in ("text", "date")]:
                return f"Its columns that are not numbers here: {listed(suspects)}."
            if gaps := [name for name in self.columns if typed[name].hasnans]:
                return f"Its columns with missing values here: {listed(gaps)}."
        return ""


def _table_name(name: str, names: list[str]) -> str:
    """The one of the table's names that a model's name stands for."""
    name = as_text(name)
    if name not in names and ROW_NAME in names and name.replace("_", " ") == _UNNAMED_IN_PANDAS:
        return ROW_NAME
    respelled = [other for other in names if name in (*r_spellings(other), underscored(other))]
    if name not in names and len(respelled) == 1:
        return respelled[0]
    return find(name, names, "it")


def _as_read(cells: pd.Series, typed: pd.Series) -> pd.Series:
    """A column with the type that pandas would have read it as, and the command's values."""
    kind = kind_of(typed)
    if kind == "true/false":
        return typed.astype(float if typed.hasnans else bool)
    if kind == "date":
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            return cells
        written = cells.astype(object).map(as_text).where(typed.notna())
        offsets = set(map(utc_offset, written.dropna().unique()))
        if len(offsets) > 1:  # no type holds these, so a step of the model must have parsed them
            return written
        if offset := offsets.pop():
            return typed.dt.tz_localize(pd.Timestamp(f"2000-01-01 00:00 {offset}").tz)
    if kind == "number":
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
            return cells.where(typed.notna())
        if not typed.hasnans and (typed % 1 == 0).all() and typed.abs().max() < 2**53:
            digits = (as_text(cell).lstrip("+-") for cell in cells.unique())
            if all(map(str.isdecimal, digits)):
                return typed.astype(np.int64)
    return typed.astype(object) if kind == "text" else typed


def _give_levels(name: str) -> str:
    return f"Give its labels in the order of the fit, as --levels {f'{name}=A,B,C'!r}."


def _if_missing(labels: Sequence[object]) -> str:
    return f"Correct the file, or give {if_missing(as_text(labels[0]))}."
