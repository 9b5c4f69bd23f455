"""The `fabricsim` command."""
