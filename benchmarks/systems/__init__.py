"""The systems under test: how each is started, loaded and asked."""
