"""How fast each running job goes: measured on the timeline, alone and beside the jobs that share its links."""
