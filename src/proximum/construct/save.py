"""Write a proximity to a file."""

from proximum.core.persistence import write
from proximum.core.proximity import Proximity
from proximum.types import FilePath


def save(prox: Proximity, path: FilePath) -> None:
    """Write a proximity in any form, with its labels and origin but not its model.

    The file holds no pickle. An earlier file at `path` is replaced only by a complete one.

    Parameters
    ----------
    prox : Proximity
    path : str or path

    Examples
    --------
    >>> proximum.save(proximum.as_proximity(model, X), "iris.prox")
    >>> proximum.load("iris.prox", model=model).cross(X[:2]).shape
    (2, 150)
    """
    if not isinstance(prox, Proximity):
        raise TypeError(f"Call save(prox, path) with a Proximity, not {type(prox).__name__}.")
    write(prox, path, mapped=False)
