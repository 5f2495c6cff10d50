"""Distances, centring, repair, embedding and summary."""
