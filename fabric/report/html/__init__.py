"""The HTML report. `run`, `cluster`, `comparison` and `check` describe pages in `parts`; `rendering` writes them."""
