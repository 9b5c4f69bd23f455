"""No congestion control: send at line rate."""
