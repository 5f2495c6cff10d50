"""Tests, agreement and stability."""
