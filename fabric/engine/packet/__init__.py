"""The packet engine. `kernels/` is its compiled half; the rest lays out the state, drives it and reads it back."""
