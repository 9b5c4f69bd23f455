"""All of the timeline that is compiled. `entry` has its tasks."""
