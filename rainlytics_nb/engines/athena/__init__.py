"""The engine that runs each query on Athena."""
