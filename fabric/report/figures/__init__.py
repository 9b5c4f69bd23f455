"""Figures of results. Each `plot_` function has a file; `style`, `lettering`, `panels` and the rest are shared."""
