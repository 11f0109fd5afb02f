"""The DataFrames that helpers return."""
