"""The database, which is the truth: tables and queries behind domain verbs."""
