"""Timings of nearfar and its peers over HTTP; see README.md."""

import os

# Before numpy loads: the client leaves the cores to the servers, and the reference scan has one thread.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
