"""The indexes that this process holds: loading, catching up, evicting and upkeep."""
