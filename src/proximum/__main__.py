"""`python -m proximum`."""

from proximum.cli import main

if __name__ == "__main__":
    main()
