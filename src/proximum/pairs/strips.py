"""The non-zero pairs i < j, held for many passes, as many rows at a time as memory allows."""

from collections.abc import Iterator

import numpy as np

from proximum import runtime
from proximum.forms.block import Pile, on_common_cells
from proximum.forms.form import Form, positions, row_spans
from proximum.types import Array

_MOST_BYTES = 2**30  # more at once would save little


class Strip(runtime.Resident):
    """Compressed upper-triangle rows from `top` on, with each form's `data` on common cells."""

    def __init__(self, top: int, pile: Pile) -> None:
        self.top = top
        self.indptr, self.indices, *self.data = pile.joined()


def strips(forms: list[Form]) -> Iterator[Strip]:
    """Yield the strips from the first row to the last. Drop each before asking for the next."""
    # A pile keeps a quarter spare, and the caller holds rows and blocks of its own.
    n, limit = forms[0].shape[0], min(_MOST_BYTES, runtime.budget() / 3)
    index_bytes = 2 if n <= 2**16 else 4
    entry_bytes = index_bytes + sum(form.dtype.itemsize for form in forms)
    expected = min(sum(form.density for form in forms) * n * n / 2, limit / entry_bytes)
    spans, pile, top = row_spans(forms, sparse=True), Pile(expected), 0
    for k, arrays in enumerate(runtime.each(_upper, (forms,), spans, "Listing pairs")):
        pile.add(*arrays)
        if pile.n_bytes > limit or k == len(spans) - 1:
            yield Strip(top, pile)
            pile, top = Pile(expected), spans[k].stop


def _upper(forms: list[Form], span: slice) -> list[Array]:
    """Return the pairs of some rows, as `Pile.add` takes them."""
    rows, n = positions(span), forms[0].shape[1]
    blocks = on_common_cells([form.sparse(rows, rows + 1) for form in forms], n)
    indices = blocks[0].indices.astype(np.uint16 if n <= 2**16 else np.uint32, copy=False)
    return [blocks[0].indptr, indices, *(block.data for block in blocks)]
