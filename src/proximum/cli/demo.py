"""The table behind --demo."""

from dataclasses import replace

from sklearn.datasets import load_breast_cancer

from proximum.cli.request import Request
from proximum.cli.table import Table


def breast_cancer(request: Request) -> tuple[Table, Request]:
    """The table, and the request with a target and an audit that suit it."""
    data = load_breast_cancer(as_frame=True)
    frame = data.data.assign(diagnosis=data.target_names[data.target].astype(object))
    note = "The data are Wolberg, Street and Mangasarian's, as scikit-learn ships them."
    return Table("Wisconsin breast cancer", frame, [note]), replace(
        request, target=request.target or "diagnosis", audit=request.audit or ("worst texture",)
    )
