"""Pictures of proximities and results. Nothing here computes a statistic."""

from proximum.plots.dispatch import plot

__all__ = ["plot"]
