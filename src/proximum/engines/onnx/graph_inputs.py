"""The inputs of an ONNX graph as the columns of one table."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import pandas as pd

from proximum.engines.columns import few
from proximum.engines.onnx.protos import refusal
from proximum.engines.tables import as_floats, as_pandas, is_frame
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array

_MOST_COLUMNS = 2**24


class Input(NamedTuple):
    """One input, which takes the columns of X from `start` on."""

    name: str
    dtype: np.dtype[Any]
    start: int
    shape: tuple[int, ...]  # of one row

    @property
    def columns(self) -> range:
        return range(self.start, self.start + (self.shape[0] if self.shape else 1))


def inputs_of(graph: Any) -> list[Input]:
    """Return the inputs of a graph, in its order."""
    constants = {tensor.name for tensor in graph.initializer}  # which old graphs list as inputs
    found: list[Input] = []
    for value in graph.input:
        if value.name in constants:
            continue
        tensor = value.type.tensor_type
        sizes = [dimension.dim_value for dimension in tensor.shape.dim]
        if len(sizes) not in (1, 2) or not all(0 < size <= _MOST_COLUMNS for size in sizes[1:]):
            raise refusal(
                f"does not take {value.name!r} as rows of a stated number of columns",
                "Export it with inputs of the shape [None, number of columns].",
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        start = found[-1].columns.stop if found else 0
        found.append(Input(value.name, np.dtype(dtype), start, tuple(sizes[1:])))
    return found


def names_of(inputs: Sequence[Input]) -> list[str] | None:
    """Return the names of the columns, if each is an input of its own."""
    has_names = len(inputs) > 1 and all(len(each.columns) == 1 for each in inputs)
    return [each.name for each in inputs] if has_names else None


def tensors_of(
    X: Any, inputs: Sequence[Input], labels: Mapping[int, Sequence[Hashable]]
) -> dict[str, Array]:
    """Return a dense X as the graph takes it. `labels` are those that it lists for each column."""
    tensors = {}
    X = as_pandas(X) if is_frame(X) else X
    for each in inputs:
        span = slice(each.columns.start, each.columns.stop)
        part = X.iloc[:, span] if is_frame(X) else X[:, span]
        if each.dtype.kind == "O":
            frame = as_pandas(part)
            texts = [
                _texts(frame.iloc[:, at - each.start], each.name, labels.get(at, ()))
                for at in each.columns
            ]
            values = np.column_stack(texts)
        elif each.dtype.kind == "f":
            values = as_floats(part, each.dtype.type)
        else:
            values = _whole_numbers(part, each)
        tensors[each.name] = values.reshape(len(values), *each.shape)
    return tensors


def _texts(column: "pd.Series[Any]", name: str, labels: Sequence[Hashable]) -> Array:
    """Return a column of text. ONNX has no missing text, so exporters write these words for it."""
    positions, seen = pd.factorize(column)
    if others := [value for value in seen if not isinstance(value, str)]:
        raise ValueRefusal(
            f"The input {name!r} takes text, but X holds {few(map(str, others))} as other values.",
            "Read that column as text.",
        )
    missing = next((word for word in ("nan", "None") if word in labels), "")
    texts: Array = np.array([*seen, missing], object)[positions]
    return texts


def _whole_numbers(part: Any, target: Input) -> Array:
    """Return the values for an input of integers or booleans, if it can hold them."""
    values = np.asarray(part)
    if values.dtype.kind not in "biu":
        values = as_floats(part, np.float64)
    with np.errstate(invalid="ignore"):
        cast = values.astype(target.dtype)
    if (cast != values).any():
        raise ValueRefusal(
            f"The input {target.name!r} takes {target.dtype} only, but X holds "
            f"{few(np.unique(values[cast != values]).tolist())}.",
            "Give the values that the model was fitted on, or export it with float inputs.",
        )
    return cast
