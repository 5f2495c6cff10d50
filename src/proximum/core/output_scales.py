"""Name a model's outputs, and put them on the scale of its predictions."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import special

from proximum.core.row_outputs import RowOutputs
from proximum.types import Floats


def output_names(stem: str, n_outputs: int, classes: Sequence[Hashable] | None) -> list[str]:
    """A column name for each output: the stem alone if there is one, else with its class."""
    if n_outputs == 1:
        return [stem]
    return [f"{stem}_{name}" for name in (range(n_outputs) if classes is None else classes)]


def predictions(outputs: RowOutputs) -> Floats:
    """The outputs as probabilities or expected values; unchanged where the link is unknown."""
    values = outputs.values
    if outputs.link == "logit":
        values = special.expit(values)
    elif outputs.link == "softmax":
        values = special.softmax(values, axis=1)
    elif outputs.link == "log":
        values = np.exp(values)
    return values


def scale_name(outputs: RowOutputs) -> str:
    """What the raw outputs measure, in a few words."""
    if outputs.link == "identity":
        return "prediction" if outputs.classes is None else "probability"
    names = {"logit": "log-odds", "softmax": "class margin", "log": "log of the prediction"}
    return names.get(outputs.link, "raw score")


def prediction_name(outputs: RowOutputs) -> str:
    """What `predictions` gives, in a word or two."""
    if outputs.link == "unknown":
        return "raw score"
    is_probability = outputs.classes is not None or outputs.link in ("logit", "softmax")
    return "probability" if is_probability else "prediction"
