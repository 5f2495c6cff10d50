"""Pictures of proximities and of results."""
