"""Max-min fair rates, kept up to date as flows come and go. It knows nothing of time, messages or fabrics."""
