"""Makes `python -m tensorwire` the same as the `tensorwire` command."""

from ._cli import main

if __name__ == "__main__":
    main()
