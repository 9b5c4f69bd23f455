from validation.findings import above, below, markdown, near


def test_misses_are_shown_with_their_causes():
    findings = [
        near("close", 100, 104, "kB", 0.05, "unused"),
        near("far", 100, 94, "kB", 0.05, "Noise."),
        above("low", "full", 38.998, "Gb/s", 39),
        below("high", "short", 7, "us", 5, "Noise."),
    ]
    assert markdown("Title", "Set-up.", findings).splitlines()[6:] == [
        "| close | 100 kB | 104 kB | +4.0% | within 5% | met |",
        "| far | 100 kB | 94 kB | -6.0% | within 5% | **missed** (1) |",
        "| low | full | 38.998 Gb/s |  | over 39 Gb/s | **missed** (2) |",
        "| high | short | 7 us |  | under 5 us | **missed** (1) |",
        "",
        "1. Noise.",
        "2. The cause is not known.",
    ]
