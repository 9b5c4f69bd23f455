"""numba's report, cut down to the user's line and the cause."""

import re
import traceback
from typing import Any

from fabric.inputs.errors import InputError
from fabric.policy.call import Hook
from fabric.policy.source import mistake, with_helpers

DEBUG_MODE = "the debug mode, policy.debug = true"
NO_TELEMETRY = 'switches write telemetry only if NEEDS names "telemetry"; add it'
_ALLOWED = "hooks may use numbers, arrays, math and much of numpy"
_STATE = "keep what changes in a field of State, or of HostState to share it"
PLAIN_PRINT = 'print takes plain values, as in print("rate", conn.rate_bps)'
_ARRAY = "an array has a fixed size, such as `past = np.zeros(8)` in State; write to past[count % 8]"
# The first that matches the report gives the cause. Named groups that hold numba's types are put in plain words.
_CAUSES = {
    r"Untyped global name 'breakpoint'|Module\(<module 'i?pdb'": f"the debugger needs {DEBUG_MODE}",
    r"opcode \(STORE_GLOBAL\)": f"a hook cannot change a global; {_STATE}",
    r"Variable '(?P<name>\w+)' is not defined": f"{{name!r}} is read before it is set; {_STATE}",
    r"opcode \(IMPORT_NAME\)": f"imports go at the top of the file, and pdb needs {DEBUG_MODE}",
    r"format spec in f-strings|print\(\) function implementation|>>> mod\((Literal\[str\]|unicode)": (
        f"compiled, {PLAIN_PRINT}; anything more needs {DEBUG_MODE}"
    ),
    r"'(?P<name>\w+)': Cannot determine Numba type of <class '(\w+\.)*(dict|set|deque|\w*[dD]ict)'>"
    r"|reflected \w+.* variable '(?P<other>\w+)' in globals": (
        f"hooks cannot use a global list or dict, such as {{name}}; make it a tuple or a numpy array, and {_STATE}"
    ),
    r"'(?P<name>\w+)': Cannot determine Numba type of <class 'type'>": (
        "hooks cannot use a class, such as {name}; use plain functions, and fields of State"
    ),
    r"Untyped global name '(?P<name>\w+)'": f"{{name}} cannot be compiled; {_ALLOWED}",
    r">>> setitem\(readonly array": f"a global array is read only; {_STATE}",
    r"Unknown attribute '(append|pop|extend|insert|popleft)' of type \w*array|imprecise type: list": _ARRAY,
    r"attribute '\w+' of type Module\(<module '(time|datetime)'": "the real clock is not the run's; use conn.now_s",
    r"attribute '(?P<name>\w+)' of type Module\(<module '(?P<module>[\w.]+)'": (
        f"{{module}}.{{name}} cannot be compiled; {_ALLOWED}"
    ),
    r">>> typer\(Ack\)": NO_TELEMETRY,  # numba names the function that types an attribute's rows
    r"StructType'>, '(?P<name>\w+)'\) for (?P<owner>\w+)\)\n": "{owner} has no {name!r} that takes these arguments",
    r">>> clip\((float|int)64": "compiled, np.clip takes only arrays; write min(max(value, low), high)",
    r">>> (?P<name>[\w.]+)\((?P<types>.*)\)\n": "{name} cannot take {types}",
    r"Unknown attribute '(?P<name>\w+)' of type (?P<type>.*)": "{type} has no {name!r}",
    r"Field '(?P<name>\w+)' was not found": "the field {name!r} is not declared in its class",
    r"Cannot unify (?P<type>.*?) and (?P<second>.*?) for '(?P<name>\w+)": (
        "{name} is {type} in one place and {second} in another; give each variable one type"
    ),
    r"Can't unify return type": "it returns different types in different places; return just one",
    r"Cannot cast (?P<type>.*?) to (?P<second>.*?): ": "{type} cannot be stored as {second}",
    r"Invalid use of (?P<type>.*?) with parameters": "{type} cannot be called like that",
    r"yield in a closure": "a generator expression cannot be compiled; use a for loop",
    r"Exception object|Exception matching": "a hook cannot catch an exception by name; test for the case first",
}
_TYPES = {
    r"bool|Literal\[bool": "a bool",
    r"u?int\d|Literal\[int": "a whole number",
    r"float\d": "a number",
    r"unicode|Literal\[str": "text",
    r"none": "None",
    r"Optional": "a value that may be None",
    r"(readonly |unaligned |nested)*array": "an array",
    r"Record": "a record of fields",
    r"(reflected )?list": "a list",
    r"(Uni)?Tuple": "a tuple",
    r"(Bound)?Function|type\(": "a function",
}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "xor": "^", "and_": "&", "or_": "|"}
_OPERATORS |= {"lshift": "<<", "rshift": ">>", "getitem": "indexing", "setitem": "indexing"}


def explain(hook: Any, error: Exception) -> InputError:
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    functions = with_helpers([hook])
    function, line = _place(functions, report, error)
    return mistake(
        function.__code__.co_filename, line, f"{function.__name__} does not compile: {_cause(report, error)}"
    )


def _place(functions: list[Any], report: str, error: Exception) -> tuple[Any, int]:
    """The report names the innermost line first. It shortens paths, so files go by their names."""
    named = re.findall(r'([^/\s"]+)(?:", line | \()(\d+)', report)
    # An error that is not numba's own has no place in it, but the step that raised it knows where it was.
    places = [getattr(frame.f_locals.get("self"), "loc", None) for frame, _ in traceback.walk_tb(error.__traceback__)]
    named += [(str(place.filename), place.line) for place in reversed(places) if place and place.line]
    for file, line in named:
        for function in functions:
            code = function.__code__
            if code.co_filename.endswith(file) and int(line) in {each for _, _, each in code.co_lines()}:
                return function, int(line)
    return functions[0], functions[0].__code__.co_firstlineno


def _cause(report: str, error: Exception) -> str:
    if isinstance(error, KeyError):  # numba's way with a record's field
        report = f"Field {report} was not found"
    for pattern, cause in _CAUSES.items():
        if match := re.search(pattern, report):
            words = {key: value for key, value in match.groupdict().items() if value}
            words |= {key: _in_words(words[key]) for key in ("type", "second") if key in words}
            name = words.get("name") or words.get("other", "")
            if "types" in words:
                words["types"] = " and ".join(map(_in_words, _split(words["types"])))
                name = _OPERATORS.get(name) or _OPERATORS.get(name.removeprefix("i"), name)
            return cause.format_map({"types": "no arguments"} | words | {"name": name})
    lines = [line.strip() for line in report.splitlines() if line.strip() and not line.startswith("Failed in")]
    said = " ".join(lines[:2] if lines[0].endswith(":") else lines[:1]) if lines else type(error).__name__
    return f"{said} ({_ALLOWED}, as numba's nopython mode allows)"


def _in_words(numba_type: str) -> str:
    return next((words for start, words in _TYPES.items() if re.match(start, numba_type)), numba_type)


def _split(types: str) -> list[str]:
    """At the commas that are in no brackets."""
    while (flatter := re.sub(r"\([^()]*\)", "", types)) != types:
        types = flatter
    return types.split(", ")


def instead_of_returning(hook: Hook) -> str:
    fixes = {Hook.ROUTE: "set switch.choice", Hook.ENQUEUE: "call port.drop(), port.trim() or port.mark()"}
    return f"{fixes.get(hook, 'set conn.rate_bps or conn.window_bytes')} instead"
