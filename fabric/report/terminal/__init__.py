"""What the commands print. `parts` has the pieces, and each other file makes one page of them."""
