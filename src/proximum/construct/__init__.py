"""The calls that make, convert, save or load a `Proximity`, and the checks of one as input."""
