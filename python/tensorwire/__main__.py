"""Makes `python -m tensorwire` the same as the `tensorwire` command."""

from tensorwire._cli import main

if __name__ == "__main__":
    main()
