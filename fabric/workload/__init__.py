"""What the hosts do: flows, jobs and traces, as one dependency graph per rank."""
