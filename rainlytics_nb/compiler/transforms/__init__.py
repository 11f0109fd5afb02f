"""The CTEs that individual helpers insert before aggregation."""
