"""Storing, correcting and deleting memories."""
