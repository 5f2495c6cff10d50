"""Read the parts of an ONNX graph as arrays, and refuse those that lie in other files."""

from typing import Any

import numpy as np
import onnx

from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array

_TYPES = onnx.AttributeProto


def refusal(fault: str, way_out: str = "Export it again.") -> ValueRefusal:
    """Return the refusal of a graph. `fault` says what it does or has."""
    return ValueRefusal(f"This ONNX graph {fault}.", way_out)


def require(condition: Any, fault: str) -> None:
    """Refuse the graph as damaged unless the condition holds."""
    if not condition:
        raise refusal(f"is damaged: it has {fault}")


def array_of(tensor: Any) -> Array:
    """Return the values of a tensor."""
    if tensor.data_location == tensor.EXTERNAL or tensor.external_data:
        raise refusal(
            f"keeps the values of {tensor.name!r} in another file, which is never opened",
            "Save it as one file.",
        )
    return np.asarray(onnx.numpy_helper.to_array(tensor))


def attributes_of(node: Any) -> dict[str, Any]:
    """Return a node's attributes, with lists as arrays and `x_as_tensor` under the name `x`."""
    found: dict[str, Any] = {}
    for attribute in node.attribute:
        name = attribute.name.removesuffix("_as_tensor")
        match attribute.type:
            case _TYPES.TENSOR:
                found[name] = array_of(attribute.t)
            case _TYPES.INTS:
                found[name] = np.array(attribute.ints, np.int64)
            case _TYPES.FLOATS:
                found.setdefault(name, np.array(attribute.floats, np.float64))
            case _TYPES.STRINGS:
                found[name] = np.array([text.decode() for text in attribute.strings], object)
            case _TYPES.STRING:
                found[name] = attribute.s.decode()
            case _TYPES.INT | _TYPES.FLOAT:
                found[name] = onnx.helper.get_attribute_value(attribute)
            case _:
                raise refusal(f"gives {node.op_type} a kind of value that cannot be read")
    return found
