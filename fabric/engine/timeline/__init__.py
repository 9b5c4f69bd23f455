"""Runs jobs an operation at a time, at paces that an engine measures. docs/internals/model.md has the method."""
