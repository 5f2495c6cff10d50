"""Write a proximity to a file."""

from proximum.core.persistence import write
from proximum.core.proximity import Proximity
from proximum.runtime.refusals import TypeRefusal
from proximum.types import FilePath


def save(prox: Proximity, path: FilePath) -> None:
    """Write a proximity in any form, with its labels and origin but not its model.

    The file holds no pickle. An earlier file at `path` is replaced only by a complete one.

    Parameters
    ----------
    prox : Proximity
        If it has a model, the file also keeps the model's output for each row and the leaf values
        of its first trees.
    path : str or path
        The file to write.

    Raises
    ------
    TypeError
        If a row label is of a type that only a pickle could hold.
    OSError
        If the file cannot be written.

    See Also
    --------
    load : Read the file again.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import proximum
    >>> prox = proximum.from_leaves([[5, 1], [5, 2], [7, 2]], index=["a", "b", "c"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rows.prox")
    ...     proximum.save(prox, path)
    ...     proximum.load(path).index.tolist()
    ['a', 'b', 'c']
    """
    if not isinstance(prox, Proximity):
        raise TypeRefusal(f"Call save(prox, path) with a Proximity, not {type(prox).__name__}.")
    write(prox, path, mapped=False)
