"""Moving memories out of a store (`exporting`) and into one (`importing`).

An import goes through its whole file first (`checking`, on top of `reading`), keeping the memories on disk
(`staged`), and decides their order (`planning`). It then writes them in batches (`storing`) and last lays
them among the namespace's other memories by time (`placing`).
"""
