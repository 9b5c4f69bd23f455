"""Many runs: what each depends on, the store of those that are finished, and the processes that run the rest."""
