"""scikit-learn's models and wrappers, and those of the libraries that build on it."""
