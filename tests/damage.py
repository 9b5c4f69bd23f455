"""Seeded damage to a good file, for the property that any bytes give a result or a clear error."""

import contextlib
import random
import re

from fabric import InputError

_WORD = re.compile(rb"[\w.+-]+")
_ODD_WORDS = [
    *(b"", b"0", b"-1", b"0.5", b"1e400", b"nan", b"inf", b"4294967296", b"9" * 19, b"9" * 5000, b"1,5", b"1_0"),
    *(b"null", b"true", b"[]", b"{}", b'""', b'"', b"#", b"\0", b"\xff\xfe", b"\n", b"[" * 3000, b"../x"),
    *(text.encode() for text in ("\N{SUPERSCRIPT TWO}", "\N{ARABIC-INDIC DIGIT THREE}", "\N{LINE SEPARATOR}")),
]


def damaged(data, seed):
    rng = random.Random(seed)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        data = rng.choice([_swap_a_word, _swap_a_word, _swap_a_word, _move_a_line, _change_a_byte, _cut])(data, rng)
    return data


def assert_survives_damage(read, path, data, seeds):
    """`read(path)` may refuse a damaged copy of `data`, but only with an `InputError`."""
    path.write_bytes(data)
    read(path)
    for seed in seeds:
        path.write_bytes(damaged(data, seed))
        try:
            with contextlib.suppress(InputError):
                read(path)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {path.read_bytes()[:2000]!r}") from error


def _swap_a_word(data, rng):
    words = list(_WORD.finditer(data))
    if not words:
        return data + rng.choice(_ODD_WORDS)
    old = rng.choice(words)
    new = rng.choice(_ODD_WORDS) if rng.random() < 0.7 else rng.choice(words)[0]
    return data[: old.start()] + new + data[old.end() :]


def _move_a_line(data, rng):
    """Or drop or repeat it."""
    lines = data.split(b"\n")
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randrange(len(lines) + 1), line)
    return b"\n".join(lines)


def _change_a_byte(data, rng):
    place = rng.randrange(len(data) + 1)
    return data[:place] + rng.randbytes(1) + data[place + rng.randrange(2) :]


def _cut(data, rng):
    start = rng.randrange(len(data) + 1)
    return data[:start] + data[rng.choice([len(data), start + rng.randrange(20)]) :]
