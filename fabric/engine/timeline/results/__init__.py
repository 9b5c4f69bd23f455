"""Makes results whole: what a sample measured stands for the instances that replayed it too."""
