"""Lets ``torchrun -m marsdem_training`` start the command."""

from marsdem_training.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
