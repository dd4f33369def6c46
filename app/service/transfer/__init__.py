"""Moving memories out of a store and into one.

An import reads its file once (`text`, `json_records`, `csv_records`, `records`), checks and stages all of it
(`checking`), stores it in batches (`storing`) and then gives it its place in time (`ordering`).
"""
