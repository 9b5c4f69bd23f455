import random

import pytest

from fabric.inputs.units import format_rate, format_size, format_time, parse_rate_bps, parse_size_bytes, parse_time_ps


@pytest.mark.parametrize(
    ("parse", "texts", "number"),
    [
        (
            parse_size_bytes,
            ["64MB", "64 MB", "64mB", "0.064GB", "64e6", "64_000kB", 64_000_000, 6.4e7, "64 Mbytes"],
            64 * 10**6,
        ),
        (parse_size_bytes, ["64MiB", "65536KiB"], 2**26),
        (
            parse_size_bytes,
            ["1,5MB", "1,500,000", "1.500.000 B", "1\u202f500 kB", "1'500kB", "1.5 megabytes"],
            1_500_000,
        ),
        (parse_rate_bps, ["100 Gigabit", "100Gb", "100GigE", "12,5\xa0GB/s", "12.5 gigabytes per second"], 1e11),
        (parse_time_ps, ["2 seconds", "2 Secs", "2000 milliseconds", "2\xa0000,0 ms", "\uff12\uff53", "2.000s"], 2e12),
        (parse_size_bytes, ["0EB", 0], 0),
        (
            parse_rate_bps,
            ["100Gbps", "100G", "100 Gb/s", "100GbE", "12.5GB/s", "100gbps", "0.1Tbit/s", "1e11bps"],
            1e11,
        ),
        (
            parse_time_ps,
            ["1us", "1\N{MICRO SIGN}s", "1000 ns", "0.001ms", "1e-6s", "1\N{GREEK SMALL LETTER MU}s"],
            10**6,
        ),
        (parse_time_ps, ["0", 0, "0s"], 0),
        (parse_time_ps, ["1h", "60min"], 3600 * 10**12),
    ],
)
def test_spellings(parse, texts, number):
    assert [parse(text) for text in texts] == [number] * len(texts)


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_size_bytes, "64Mb", "in bits"),
        (parse_size_bytes, "64M", "no unit of size"),
        (parse_size_bytes, "1,500MB", "could be 1500 or 1.5"),
        (parse_size_bytes, "64.000", "could be 64 or 64000"),
        (parse_size_bytes, "1,2,3MB", "not a number"),
        (parse_size_bytes, "64 megabits", "in bits"),
        (parse_rate_bps, "100GB/S", "bits or bytes"),
        (parse_size_bytes, 1.5, "whole number"),
        (parse_size_bytes, "-1MB", "negative"),
        (parse_size_bytes, "5PB", "over the limit"),
        (parse_size_bytes, True, "not a number"),
        (parse_size_bytes, float("inf"), "not a number"),
        (parse_rate_bps, 100, "no unit of rate"),
        (parse_rate_bps, "100GB", "no unit of rate"),
        (parse_rate_bps, "100GBPS", "bits or bytes"),
        (parse_rate_bps, "0Gbps", "outside"),
        (parse_time_ps, 5, "no unit of time"),
        (parse_time_ps, "5m", "no unit of time"),
        (parse_time_ps, "1e9s", "over the limit"),
    ],
)
def test_refusals(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


def test_any_text_gives_a_number_or_advice():
    rng, parts = random.Random(1), [*"0159.eE-+_ ,'kMGiBb/s", "000", "ps", "us", "999", "\xb2", "\u0130"]
    for _ in range(5000):
        text = rng.choice(["", "1"]) + "".join(rng.choices(parts, k=rng.randrange(6)))
        for parse in (parse_size_bytes, parse_rate_bps, parse_time_ps):
            try:
                assert parse(text) >= 0
            except ValueError as error:
                assert "; " in str(error)


def test_formats():
    assert [format_size(999_960), format_rate(25e9), format_time(1.23456e-5), format_time(0)] == [
        "1 MB",
        "25 Gb/s",
        "12.35 us",
        "0 s",
    ]
