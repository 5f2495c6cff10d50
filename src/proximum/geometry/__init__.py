"""Dissimilarity, centring, repair, embedding and summary."""

from proximum.geometry.dissimilarity import as_dissimilarity, double_centre, is_euclidean
from proximum.geometry.distribution import Summary, summary
from proximum.geometry.repair import make_psd
from proximum.geometry.scaling import Embedding, embedding

__all__ = [
    "Embedding",
    "Summary",
    "as_dissimilarity",
    "double_centre",
    "embedding",
    "is_euclidean",
    "make_psd",
    "summary",
]
