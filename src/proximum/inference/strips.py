"""The non-zero pairs i < j, held for many passes, as many rows at a time as memory allows."""

from collections.abc import Iterator

import numpy as np

from proximum import runtime
from proximum.forms.block import Array, Block, on_common_cells
from proximum.forms.form import Form, positions, row_spans

_MOST_BYTES = 2**30  # more at once would save little


class Strip(runtime.Resident):
    """Compressed upper-triangle rows from `top` on, with each form's `data` on common cells."""

    def __init__(self, top: int, parts: list[list[Block]]) -> None:
        first, *others = (list(blocks) for blocks in zip(*parts, strict=True))
        parts.clear()  # so that each block is freed once it is copied
        self.top = top
        self.indptr, self.indices, data = Block.stack(first.pop(0) for _ in range(len(first)))
        self.data = [data, *(np.concatenate([block.data for block in form]) for form in others)]


def strips(forms: list[Form]) -> Iterator[Strip]:
    limit = min(_MOST_BYTES, runtime.budget() / 2)
    spans = row_spans(forms, sparse=True)
    parts: list[list[Block]] = []
    top = n_bytes = 0
    for k, blocks in enumerate(runtime.each(_upper, (forms,), spans, "Listing pairs")):
        parts.append(blocks)
        n_bytes += blocks[0].indices.nbytes + sum(block.data.nbytes for block in blocks)
        if n_bytes > limit or k == len(spans) - 1:
            yield Strip(top, parts)
            top, n_bytes = spans[k].stop, 0


def _upper(forms: list[Form], span: slice) -> list[Block]:
    rows, n = positions(span), forms[0].shape[1]
    blocks = on_common_cells([form.sparse(rows, rows + 1) for form in forms], n)
    narrow: Array = blocks[0].indices.astype(np.uint16) if n <= 2**16 else blocks[0].indices
    return [block._replace(indices=narrow) for block in blocks]
