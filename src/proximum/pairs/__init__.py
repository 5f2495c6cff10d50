"""Passes over the pairs of rows of one or more forms."""
