"""Remembering, recalling, and keeping the indexes in step with the store."""
