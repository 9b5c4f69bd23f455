"""Tools for writing, training and tuning a policy."""
