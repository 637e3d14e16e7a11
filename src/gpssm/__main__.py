"""`python -m gpssm`."""

from gpssm.cli import main

if __name__ == "__main__":
    main(prog_name="gpssm")
