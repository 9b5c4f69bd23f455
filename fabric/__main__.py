"""The `fabricsim` command, which `python -m fabric` is too."""

import sys

from fabric.cli.process import taken_over


def main() -> None:
    with taken_over():  # first, so that Ctrl-C is answered during the imports too
        from fabric.cli import main as commands

        commands.main(sys.argv[1:])


if __name__ == "__main__":
    main()
