"""New rows against the known ones: how far they have moved, and which are novel."""
