"""Runs scenarios: one, or several side by side."""
