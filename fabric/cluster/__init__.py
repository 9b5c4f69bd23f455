"""Jobs that arrive, queue, run and leave."""
