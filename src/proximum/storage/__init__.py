"""The saved form of a proximity, for files and pickles."""
