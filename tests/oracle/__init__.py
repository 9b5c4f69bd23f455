"""A slow, obvious simulator of docs/model.md. It shares no code with the engine. Start at simulator.py."""
