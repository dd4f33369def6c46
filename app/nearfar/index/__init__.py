"""The in-memory indexes. Each is a cache of the store and can be thrown away."""
