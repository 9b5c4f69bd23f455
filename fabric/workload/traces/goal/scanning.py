"""The kernel that reads GOAL's statements. Keywords may be in either case, and blanks may stand between any two parts.

A statement is one of:

    [label:] calc N | send Nb to N [tag N] | recv Nb from N [tag N], and then [cpu N] [nic N]
    label requires label | label irequires label | num_ranks N | rank N { | }
"""

from enum import IntEnum
from functools import reduce

import numpy as np

from fabric.jit.kernel import inline, kernel
from fabric.jit.records import Frame, Record, Table, flag, i64, u8

ANY = -1  # as a source or a tag
UNLABELLED = 0


class Verb(IntEnum):
    """Those of operations have the values of their `Kind`."""

    CALC = 0
    SEND = 2
    RECV = 3
    REQUIRES = 4
    IREQUIRES = 5
    RANK = 6
    END = 7
    NUM_RANKS = 8


class Statement(Record):
    line: i64
    label: i64  # its hash, like the next
    required: i64
    amount: i64
    peer: i64
    tag: i64
    cpu: i64
    has_nic: flag
    verb: u8


class Cursor(Record):
    at: i64
    line: i64
    statement_at: i64  # where the last one began
    statements: i64
    label: i64  # the last word's hash
    has_failed: flag


class Passage(Frame):
    """Its text ends with a newline."""

    cursor: Cursor
    text: Table[u8]
    statements: Table[Statement]


def _code(keyword: str) -> int:
    return reduce(lambda code, letter: code << 5 | letter & 31, keyword.encode(), 0)


_CALC, _SEND, _RECV, _REQUIRES, _IREQUIRES, _RANK, _END, _NUM_RANKS = map(int, Verb)
_OF_CALC, _OF_SEND, _OF_RECV, _OF_RANK, _OF_NUM_RANKS = map(_code, ("calc", "send", "recv", "rank", "num_ranks"))
_OF_REQUIRES, _OF_IREQUIRES = _code("requires"), _code("irequires")
_OF_TO, _OF_FROM, _OF_TAG, _OF_CPU, _OF_NIC = map(_code, ("to", "from", "tag", "cpu", "nic"))
_NO_KEYWORD, _MOST_DIGITS = 1 << 50, 18
_NEWLINE, _SPACE, _TAB, _RETURN, _COLON, _OPEN, _CLOSE, _MINUS, _POINT, _UNDERSCORE, _ZERO, _A, _B = b"\n \t\r:{}-._0ab"
_LOWER_CASE = 32
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel
def scan(passage: Passage) -> int:
    """Stops at the first line that is not GOAL. Returns 1, since a kernel that fails returns 0."""
    cursor = passage.cursor
    while cursor.at < len(passage.text) and not cursor.has_failed:
        if _skip(passage, _NEWLINE):
            cursor.line += 1
        else:
            passage.statements[cursor.statements].line, cursor.statement_at = cursor.line, cursor.at
            _read_statement(passage, passage.statements[cursor.statements])
            cursor.statements += 1
    return 1


@inline
def _read_statement(passage: Passage, statement: Statement) -> None:
    if _skip(passage, _CLOSE):
        statement.verb = _END
        return
    word = _read_word(passage)
    label = passage.cursor.label
    _expect(passage, word != 0)
    if _skip(passage, _COLON):
        statement.label = label
        _read_operation(passage, statement, _read_word(passage))
    elif not _is_digit(_next(passage)):
        word = _read_word(passage)
        _expect(passage, (word == _OF_REQUIRES) | (word == _OF_IREQUIRES) and _read_word(passage) != 0)
        statement.verb = _REQUIRES if word == _OF_REQUIRES else _IREQUIRES
        statement.label, statement.required = label, passage.cursor.label
    elif word == _OF_RANK:
        statement.verb, statement.amount = _RANK, _read_number(passage, False)
        _expect(passage, _skip(passage, _OPEN))
        return
    elif word == _OF_NUM_RANKS:
        statement.verb, statement.amount = _NUM_RANKS, _read_number(passage, False)
    else:
        _read_operation(passage, statement, word)
    _expect(passage, _next(passage) == _NEWLINE or _next(passage) == _CLOSE)


@kernel
def _read_operation(passage: Passage, statement: Statement, word: int) -> None:
    if word == _OF_CALC:
        statement.verb, statement.amount = _CALC, _read_number(passage, False)
        word = _read_word(passage)
    else:
        _expect(passage, (word == _OF_SEND) | (word == _OF_RECV))
        statement.verb, statement.amount = _SEND if word == _OF_SEND else _RECV, _read_digits(passage)
        _expect(passage, _skip(passage, _B) or _skip(passage, _B - _LOWER_CASE))
        _expect(passage, _read_word(passage) == (_OF_TO if word == _OF_SEND else _OF_FROM))
        statement.peer = _read_number(passage, word == _OF_RECV)
        word = _read_word(passage)
        if word == _OF_TAG:
            statement.tag = _read_number(passage, True)
            word = _read_word(passage)
    if word == _OF_CPU:
        statement.cpu = _read_number(passage, False)
        word = _read_word(passage)
    if word == _OF_NIC:
        statement.has_nic = _read_number(passage, False) != 0
        word = _read_word(passage)
    _expect(passage, word == 0)


@inline
def _expect(passage: Passage, holds: bool) -> None:
    passage.cursor.has_failed |= not holds


@inline
def _next(passage: Passage) -> int:
    """The next character that is not blank."""
    character = passage.text[passage.cursor.at]
    while character == _SPACE or (_TAB <= character <= _RETURN and character != _NEWLINE):
        passage.cursor.at += 1
        character = passage.text[passage.cursor.at]
    return character


@inline
def _skip(passage: Passage, character: int) -> bool:
    is_next = _next(passage) == character
    passage.cursor.at += is_next
    return is_next


@inline
def _is_digit(character: int) -> bool:
    return _ZERO <= character < _ZERO + 10


@inline
def _is_letter(character: int) -> bool:
    return _A <= character | _LOWER_CASE < _A + 26 or character == _UNDERSCORE


@inline
def _is_in_word(character: int) -> bool:
    return _is_letter(character) or _is_digit(character) or _MINUS <= character <= _POINT


@kernel
def _read_word(passage: Passage) -> int:
    """Returns its code, or 0 if there is no word. The cursor keeps its hash."""
    character, code, hashed = _next(passage), 0, _FNV_BASIS
    while _is_in_word(character):
        code = code << 5 | character & 31 if _is_letter(character) and code < _NO_KEYWORD else _NO_KEYWORD
        hashed = (hashed ^ np.uint64(character)) * _FNV_PRIME
        passage.cursor.at += 1
        character = passage.text[passage.cursor.at]
    passage.cursor.label = np.int64(hashed)  # type: ignore[assignment]
    return code


@kernel
def _read_digits(passage: Passage) -> int:
    character, number, digits = _next(passage), 0, 0
    while _is_digit(character) and digits < _MOST_DIGITS:
        number, digits = 10 * number + character - _ZERO, digits + 1
        passage.cursor.at += 1
        character = passage.text[passage.cursor.at]
    _expect(passage, digits > 0 and not _is_digit(character))
    return number


@kernel
def _read_number(passage: Passage, may_be_any: bool) -> int:
    is_any = may_be_any and _skip(passage, _MINUS)
    number = _read_digits(passage)
    _expect(passage, not _is_in_word(passage.text[passage.cursor.at]) and (number == 1 or not is_any))
    return ANY if is_any else number
