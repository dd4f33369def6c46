"""From a file's bytes to memories that are fit to store. Nothing here touches the store."""
