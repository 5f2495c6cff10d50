"""Neighbours, outliers, prototypes and communities."""
