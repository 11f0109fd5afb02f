"""The engines that run on embedded DuckDB, and their cache of scrubbed requests and tables, by UTC day."""
