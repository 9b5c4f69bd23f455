"""Checks fabricsim against other simulators and against papers, and writes validation/results."""
