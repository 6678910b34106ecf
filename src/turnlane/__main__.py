"""`python -m turnlane` is the `turnlane` command."""

from turnlane.doors.cli import main

main()
