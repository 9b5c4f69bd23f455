"""Where users' text enters: files, quantities, and the error that bad input gets."""
