"""`python -m edgeyolo`."""

from edgeyolo.cli import main

main()
