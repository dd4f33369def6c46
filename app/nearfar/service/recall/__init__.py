"""A recall, from its query to its answer."""
