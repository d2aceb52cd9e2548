"""`python -m pullback` is the `pullback` command."""

from pullback.cli import main

if __name__ == "__main__":
    main()
