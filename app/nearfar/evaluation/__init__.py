"""The instrument: what a far vote costs near answers, and what it buys old ones."""
