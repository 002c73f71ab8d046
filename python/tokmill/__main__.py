"""Runs the command line: `python -m tokmill`."""

from tokmill._cli import main

if __name__ == "__main__":
    main()
