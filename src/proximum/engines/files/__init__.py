"""Saved models, each known by what its file holds."""
