"""Results for people: text for the terminal, figures, and comparisons on disk."""
