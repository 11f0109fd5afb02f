"""Engines execute queries: on embedded DuckDB, on Athena, or from stored summaries."""
