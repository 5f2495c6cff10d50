"""Neighbours, outliers, prototypes and communities."""

from proximum.explain.classes import outliers, prototypes
from proximum.explain.nearest import neighbors
from proximum.explain.network import communities

__all__ = ["communities", "neighbors", "outliers", "prototypes"]
