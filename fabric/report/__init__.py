"""Results for people: the `terminal`, `figures`, a fabric's `drawing` and the `html` report; and what those share."""
