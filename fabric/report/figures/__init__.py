"""Every figure. `style` dresses axes, `panels` sorts runs into panels and lines, and each other file draws one kind."""
