"""The ways to hold a matrix: leaves, dense, sparse, low rank, and views of those."""
