# The public names. `__init__.py` reads this file, and loads each name on first use.

from .construct.as_proximity import as_proximity as as_proximity
from .construct.from_dissimilarity import from_dissimilarity as from_dissimilarity
from .construct.from_leaves import from_leaves as from_leaves
from .construct.from_matrix import from_matrix as from_matrix
from .construct.load import load as load
from .construct.nystrom import nystrom as nystrom
from .construct.proximity_stream import proximity_stream as proximity_stream
from .construct.save import save as save
from .construct.sparsify import sparsify as sparsify
from .construct.symmetrize import symmetrize as symmetrize
from .core.proximity import Proximity as Proximity
from .engines import Ensemble as Ensemble
from .engines import read_r_forest as read_r_forest
from .engines import register_engine as register_engine
from .explain.communities import communities as communities
from .explain.neighbors import neighbors as neighbors
from .explain.outliers import outliers as outliers
from .explain.prototypes import prototypes as prototypes
from .geometry.as_dissimilarity import as_dissimilarity as as_dissimilarity
from .geometry.double_centre import double_centre as double_centre
from .geometry.embedding import Embedding as Embedding
from .geometry.embedding import embedding as embedding
from .geometry.is_euclidean import is_euclidean as is_euclidean
from .geometry.make_psd import make_psd as make_psd
from .geometry.summary import Summary as Summary
from .geometry.summary import summary as summary
from .inference.cka import cka as cka
from .inference.compare import Comparison as Comparison
from .inference.compare import compare as compare
from .inference.mantel_test import MantelResult as MantelResult
from .inference.mantel_test import mantel_test as mantel_test
from .inference.n_trees_required import TreesRequired as TreesRequired
from .inference.n_trees_required import n_trees_required as n_trees_required
from .inference.permanova import PermanovaResult as PermanovaResult
from .inference.permanova import permanova as permanova
from .inference.protest import ProtestResult as ProtestResult
from .inference.protest import protest as protest
from .inference.rv_coefficient import rv_coefficient as rv_coefficient
from .inference.stability import Stability as Stability
from .inference.stability import stability as stability
from .plots.plot import plot as plot
from .runtime import config as config
from .transformer import ProximityTransformer as ProximityTransformer

__version__: str
