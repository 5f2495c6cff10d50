"""R objects, converted from rdata's parse tree only where they are looked at."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LATIN_1 = 1 << 2


class RValue:
    """One R object. As in R, a missing element or attribute is NULL, which is false here."""

    def __init__(self, node: Any) -> None:
        self._node = node and (node.referenced_object or node)
        self.type: str = self._node.info.type.name if node else "NILVALUE"

    def __bool__(self) -> bool:
        return self.type != "NILVALUE"

    def __iter__(self) -> Iterator["RValue"]:
        return map(RValue, self._node.value if self else ())

    def __getitem__(self, name: str) -> "RValue":
        return self._elements.get(name, RValue(None))

    def attribute(self, name: str) -> "RValue":
        return RValue(self._node and self._node.attributes)[name]

    def inherits(self, kind: str) -> bool:
        """Return whether this is among the object's classes."""
        return kind in self.attribute("class").strings()

    def items(self) -> list[tuple[str, "RValue"]]:
        """Return the elements of a list with their names. Any other object has none."""
        return list(self._elements.items())

    def number(self) -> float:
        """Return a single number or logical, and 0 for NULL."""
        return float(self.array().item()) if self else 0.0

    def scalars(self) -> dict[str, Any]:
        """Return the numbers or strings of a named vector or list."""
        if self.type == "VEC":
            return {name: (each.strings() or [each.number()])[0] for name, each in self.items()}
        names = self.attribute("names").strings()
        return (
            dict(zip(names, self.strings() or self.array().tolist(), strict=True)) if names else {}
        )

    def columns(self) -> dict[str, NDArray[Any]]:
        """Return the columns of a matrix by their names."""
        _, names = self.attribute("dimnames")
        return dict(zip(names.strings(), self.array().T, strict=True)) if names else {}

    def argument(self, name: str, shortest: str) -> "RValue":
        """Return an argument of a call, whose name R lets its user cut down to `shortest`."""
        tags = (tag for tag in self._elements if name.startswith(tag) and tag.startswith(shortest))
        return self[next(tags, name)]

    def passes_dots(self) -> bool:
        """Return whether a call has `...` among its arguments, which hides what they were."""
        rest = self
        while rest.type in ("LIST", "LANG"):
            argument, rest = rest
            if argument.symbol() == "...":
                return True
        return False

    def array(self) -> NDArray[Any]:
        """Return a vector, matrix or array of numbers, with NaN for NA."""
        values = self._node.value
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        dim = self.attribute("dim")
        return np.asarray(values).reshape(tuple(dim.array()) if dim else -1, order="F")

    def vectors(self, where: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return some elements of a list of equally long vectors, as the rows of a matrix."""
        nodes = self._node.value
        return np.array([nodes[i].value for i in np.flatnonzero(where).tolist()], np.float64)

    def strings(self) -> list[Any]:
        """Return a character vector, with None for NA. Any other object has no strings."""
        return [_text(node) for node in self._node.value] if self.type == "STR" else []

    def symbol(self) -> str | None:
        """Return the name of a symbol, or None for any other object."""
        return _text(self._node.value) if self.type == "SYM" else None

    @cached_property
    def _elements(self) -> dict[str, "RValue"]:
        """The elements of a list, a pairlist or a call, by name."""
        if self.type == "VEC":
            return dict(zip(self.attribute("names").strings(), self, strict=False))
        elements, rest = {}, self
        while rest.type in ("LIST", "LANG"):
            tag = RValue(rest._node.tag).symbol() or ""
            elements[tag], rest = rest
        return elements


def _text(node: Any) -> str | None:
    """Return one of R's strings, or None for NA."""
    encoding = "latin-1" if node.info.gp & _LATIN_1 else "utf-8"
    return None if node.value is None else str(node.value, encoding, "replace")
