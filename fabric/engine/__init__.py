"""The engines, and what they share: pools, alarms and the executor."""
