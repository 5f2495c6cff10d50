"""`Proximity`, the object that users hold, with its labels, its origin and its repr."""
