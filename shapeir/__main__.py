"""`python -m shapeir`."""

from shapeir.cli import run

if __name__ == "__main__":
    run()
