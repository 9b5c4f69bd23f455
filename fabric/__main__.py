"""`python -m fabric` is the `fabricsim` command."""

from fabric.cli.main import main

if __name__ == "__main__":
    main()
