"""Declarations that the later layers read: fields, measures, dimensions, goals and rules."""
