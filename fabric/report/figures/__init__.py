"""Every figure of results. `style`, `colours` and `panels` are shared, and each other file draws one kind."""
