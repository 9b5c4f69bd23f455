"""Scenarios: their keys, and how they are read, overridden and written."""
