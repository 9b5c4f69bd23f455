"""Regenerates docs/validation.md and its figures: python -m validation [PART ...]

A part is a package here with `section(figures: Path) -> str`. Parts that are not named keep their text.
"""

import argparse
import importlib
import pkgutil
import re
import time
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "validation.md"
FIRST_PARTS = ["ns3", "papers", "baselines"]
INTRODUCTION = """\
# Validation

`make validation` runs every case again, and writes this page and its figures. `make validation PARTS=ns3` does so for
one folder of `validation/`. To change the text, edit it there.
"""


def parts() -> list[str]:
    found = [module.name for module in pkgutil.iter_modules([str(HERE)]) if module.ispkg]
    return [name for name in dict.fromkeys([*FIRST_PARTS, *found]) if name in found]


def with_section(page: str, part: str, text: str) -> str:
    _, *pieces = re.split(r"^<!-- validation/(\w+) -->\n", page, flags=re.MULTILINE)
    texts = dict(zip(pieces[::2], pieces[1::2], strict=True)) | {part: text}
    marked = [f"<!-- validation/{name} -->\n\n{texts[name].strip()}\n" for name in parts() if name in texts]
    return "\n".join([INTRODUCTION, *marked])


def main() -> None:
    parser = argparse.ArgumentParser("python -m validation", description="Regenerates docs/validation.md.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts())}; by default, all")
    chosen = parser.parse_args().parts or parts()
    for part in set(chosen) - set(parts()):
        parser.error(f"there is no part {part!r}; choose from {', '.join(parts())}")
    figures = PAGE.with_suffix("")
    figures.mkdir(exist_ok=True)
    for part in chosen:
        started_s = time.perf_counter()
        text = importlib.import_module(f"validation.{part}").section(figures)
        page = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
        PAGE.write_text(with_section(page, part, text), encoding="utf-8")
        print(f"{part}: written in {time.perf_counter() - started_s:.0f} s")


if __name__ == "__main__":
    main()
