"""Data sources: local files, S3, Glue tables, stored summaries and the demo, and the reader of log objects."""
