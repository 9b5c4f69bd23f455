"""Runs jobs an operation at a time, at paces that an engine measures. docs/hybrid.md has the method."""
