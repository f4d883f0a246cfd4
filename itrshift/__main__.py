"""``python -m itrshift``."""

from itrshift.cli.main import main

main()
