#!/usr/bin/env python3
from pathlib import Path

from sandbox.cli import main

if __name__ == "__main__":
    main(home=Path(__file__).resolve().parent)
