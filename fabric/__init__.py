"""fabricsim: a congestion simulator for AI and HPC fabrics."""
