"""`python -m biatrial` is the `biatrial` command."""

from biatrial.cli.main import main

main()
