"""The proximity matrix of a tree ensemble as a statistical object."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from proximum.engines import Ensemble, read_r_forest, register_engine
    from proximum.explain import communities, neighbors, outliers, prototypes
    from proximum.forms import (
        Proximity,
        as_proximity,
        from_dissimilarity,
        from_leaves,
        from_matrix,
        load,
        nystrom,
        proximity_stream,
        save,
        sparsify,
        symmetrize,
    )
    from proximum.geometry import (
        Embedding,
        Summary,
        as_dissimilarity,
        double_centre,
        embedding,
        is_euclidean,
        make_psd,
        summary,
    )
    from proximum.inference import (
        Comparison,
        MantelResult,
        PermanovaResult,
        ProtestResult,
        Stability,
        TreesRequired,
        cka,
        compare,
        mantel_test,
        n_trees_required,
        permanova,
        protest,
        rv_coefficient,
        stability,
    )
    from proximum.plots import plot
    from proximum.runtime import config
    from proximum.transformer import ProximityTransformer

__all__ = [
    "Comparison", "Embedding", "Ensemble", "MantelResult", "PermanovaResult", "ProtestResult",
    "Proximity", "ProximityTransformer", "Stability", "Summary", "TreesRequired",
    "as_dissimilarity", "as_proximity", "cka", "communities", "compare", "config", "double_centre",
    "embedding", "from_dissimilarity", "from_leaves", "from_matrix", "is_euclidean", "load",
    "make_psd", "mantel_test", "n_trees_required", "neighbors", "nystrom", "outliers", "permanova",
    "plot", "protest", "prototypes", "proximity_stream", "read_r_forest", "register_engine",
    "rv_coefficient", "save", "sparsify", "stability", "summary", "symmetrize",
]  # fmt: skip

# Lowest layer first, so that a name loads its own package and those beneath it, and no others.
_PACKAGES = "runtime", "engines", "forms", "geometry", "explain", "inference"
_APART = {"plot": ["plots"], "ProximityTransformer": ["transformer"]}


def __getattr__(name: str) -> Any:
    if name in __all__:
        for package in _APART.get(name, _PACKAGES):
            module = import_module(f"{__name__}.{package}")
            if name in module.__all__:
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
