"""Open a saved model."""

from pathlib import Path

from proximum.cli.terminal import CommandRefusal
from proximum.engines import read_model
from proximum.reporting.library_messages import reason_of
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Model

# Whoever opens a file of such a name expects it to run no code.
_NO_PICKLES = {".cbm", ".json", ".lgb", ".onnx", ".rds", ".skops", ".txt", ".ubj"}


def load_model(path: Path, marker: float | None = None) -> Model:
    """The model in a file.

    `marker` is the number that an XGBoost Booster took for missing, which its file does not hold.
    """
    allow_pickle = _NO_PICKLES.isdisjoint(map(str.lower, path.suffixes))
    try:
        model = read_model(path, allow_pickle=allow_pickle)
    except ImportError as error:
        raise CommandRefusal(
            f"{path} needs a package that is not installed: {reason_of(error)}"
        ) from None
    except ValueRefusal as refusal:
        if refusal.code == "pickle":
            raise CommandRefusal(
                f"{refusal.reason} Its name says otherwise.",
                "If you trust its author, rename it to end in .pkl.",
            ) from None
        if refusal.code == "model_file":  # its way out is about the file, and not about Python
            raise CommandRefusal(refusal.reason, refusal.way_out) from None
        raise CommandRefusal(f"{path} cannot be used: {refusal.reason}", refusal.way_out) from None
    if marker is not None and hasattr(model, "set_attr"):
        model.set_attr(missing=repr(marker))
    return model
