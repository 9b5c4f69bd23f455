"""The `fabricsim` command, which `python -m fabric` is too."""

import sys


def main() -> None:
    try:
        from fabric.cli.process import taken_over
    except KeyboardInterrupt:
        sys.exit(130)
    with taken_over():  # first, so that Ctrl-C is answered during the imports too
        from fabric.cli import main as commands

        commands.main(sys.argv[1:])


if __name__ == "__main__":
    main()
