"""One module for each part of the benchmark; each has `run(plan, result)`."""
