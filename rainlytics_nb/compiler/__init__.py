"""Builds the SQL for both engines.

Log records pass through the stages `requests`, `classify`, `events` and `visits`, which `tables` combines. A query
then adds its own steps.
"""
