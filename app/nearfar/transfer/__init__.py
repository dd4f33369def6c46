"""Moving memories out of a store (`exporting`) and into one (`importing`).

An import goes through all its files first (`sources`, then `checking` on top of `reading`), keeping the
memories on disk (`staged`, `found`). It decides their ids (`numbering`, `editions`), links (`links`) and
order (`planning`). It then writes them in batches (`storing`) and last lays them among the namespace's other
memories by time (`placing`).
"""
