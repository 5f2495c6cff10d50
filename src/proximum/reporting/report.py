"""One page of findings about a model."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.core.display import counted
from proximum.reporting.analysis import analyse
from proximum.reporting.contents import Contents
from proximum.reporting.given_study import given_study
from proximum.reporting.page import to_dict, to_html, to_json
from proximum.runtime.refusals import TypeRefusal
from proximum.types import ByRow, FilePath, Model, Seed, Table


class Report:
    """What `report` found about a model. A notebook shows it as its page.

    Attributes
    ----------
    findings : pandas.DataFrame
        A row for each finding: its ``topic``, its ``text``, and whether it needs ``review``.
    numbers : dict
        Every number on the page, by section, as in the JSON. An undefined one is None.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each finding: its ``topic``, its ``text``, and whether it needs ``review``."""
        return pd.DataFrame(self._contents.findings)

    @property
    def numbers(self) -> dict[str, Any]:
        """Every number on the page, by section, as in the JSON."""
        return to_dict(self._contents)

    def save(self, path: FilePath) -> None:
        """Write the page as one self-contained HTML file, or the numbers as JSON.

        Parameters
        ----------
        path : str or path
            A name that ends in ".json" gets the numbers. An earlier file is replaced only by a
            complete one.

        See Also
        --------
        report : With ``rows=False``, a page that holds no single row.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import proximum
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     page = pathlib.Path(folder, "iris.html")
        ...     proximum.report(model, X, y, rows=False).save(page)
        ...     page.exists()
        True
        """
        write = to_json if Path(path).suffix.lower() == ".json" else to_html
        with runtime.replacing(path) as draft:
            draft.write_text(write(self._contents), "utf-8", "replace")

    def __repr__(self) -> str:
        lines = [f"Report on {counted(self._contents.numbers.table.n_rows, 'row')}"]
        for topic, text, review in self._contents.findings:
            heading = f"{topic}, to review" if review else topic
            lines.append(
                fill(f"{heading}: {text}", 88, initial_indent="  ", subsequent_indent="    ")
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles and script cannot touch the notebook's.
        return (
            '<iframe title="Report" sandbox="allow-scripts" '
            'style="width:100%;height:80vh;min-height:600px;border:0" '
            f'srcdoc="{escape(to_html(self._contents))}"></iframe>'
        )


def report(
    model: Model,
    X: Table,
    y: ByRow | None = None,
    *,
    audit: ByRow | Table | None = None,
    against: Model | None = None,
    baseline: Model | Iterable[Model] | None = None,
    new: Table | None = None,
    rows: bool = True,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Report:
    """Return what a validator should know about a model, as findings, numbers and one page.

    It says how well the model predicts, which segments it tells apart and where it is weak, how it
    treats audited groups, which rows to check, and what has changed.

    Parameters
    ----------
    model : fitted model
        Of any engine that `as_proximity` takes.
    X : table of shape (n, n_features)
        The rows, as the model's ``predict`` takes them; of a frame, each model gets the columns
        that it names. The index names the rows. Give held-out rows, or a forest's training rows in
        training order: other training rows get no score.
    y : array_like of shape (n,), optional
        The outcome. Rows where it is missing are left out.
    audit : Series, frame or array_like of shape (n,), optional
        Columns whose groups to compare, such as sex or age. They need not be inputs.
    against : fitted model, optional
        A second model, to compare with the first.
    baseline : fitted model or iterable of them, optional
        Refits of `model` under other seeds, which show whether `against` differs by more.
    new : table, optional
        Later rows, with the columns of X.
    rows : bool, default True
        With False, the page and the numbers hold no value of any single row, and there is no map.
    rng : int or numpy.random.Generator, default 0
        Source of the samples and the permutations. The same seed gives the same report.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    Report
        With ``findings``, ``numbers`` and ``save``.

    Raises
    ------
    ValueError
        If a table does not fit a model, `y` or `audit` is on other rows, or `baseline` comes
        without `against`.

    See Also
    --------
    segments : The segments alone.
    contrast : The columns behind any gap.
    label_issues : A score for every label.
    shift : The move of new rows.
    compare : The change between two models.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = RandomForestClassifier(50, random_state=0).fit(X, y)
    >>> found = proximum.report(model, X, y)
    >>> found.findings["topic"].unique().tolist()
    ['model', 'segments', 'labels']
    >>> found.numbers["performance"]["basis"]
    'out of bag'
    """
    if not isinstance(rows, bool | np.bool_):
        raise TypeRefusal(f"`rows` must be True or False, not {type(rows).__name__}.")
    generator = np.random.default_rng(rng)
    seed = int(rng if isinstance(rng, int | np.integer) else generator.integers(2**32))
    with runtime.threads(n_jobs):
        study = given_study(
            model,
            X,
            y,
            audit=audit,
            against=against,
            baseline=baseline,
            new=new,
            has_rows=bool(rows),
            seed=seed,
        )
        return Report(analyse(study))
