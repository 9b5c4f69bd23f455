"""The `fabricsim` command, which `python -m fabric` is too."""

import gc
import sys

_OBJECTS_PER_COLLECTION = 100_000  # imports make many, and no garbage


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        from fabric.cli.process import taken_over
    except KeyboardInterrupt:
        sys.exit(130)
    with taken_over():  # first, so that Ctrl-C is answered during the imports too
        from fabric.cli import main as commands

        try:
            commands.main(sys.argv[1:])
        finally:
            gc.freeze()  # spares Python a last search of all that was imported


if __name__ == "__main__":
    main()
