"""Neighbours, outliers, prototypes and communities."""

from proximum.explain.classes import outliers, prototypes
from proximum.explain.communities import communities
from proximum.explain.neighbors import neighbors

__all__ = ["communities", "neighbors", "outliers", "prototypes"]
