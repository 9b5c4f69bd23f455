"""A slow, obvious simulator of the README here. It shares no code with the engine. Start at simulator.py."""
