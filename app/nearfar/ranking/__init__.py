"""Priors, fusions and push-outs: arithmetic with no I/O, the clock passed in."""
