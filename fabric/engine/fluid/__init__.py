"""Carries long transfers as a fluid that their policy steers, on a packet engine's state."""
