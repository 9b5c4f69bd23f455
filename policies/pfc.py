"""PFC alone: send at line rate, and let pauses hold the senders back."""

NEEDS = ["pfc"]
