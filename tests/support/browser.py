"""Finds the Chromium that the console's tests drive."""

import shutil

#: The first opens a page in a fifth of the others' time.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def chromium_path() -> str | None:
    return next(filter(None, map(shutil.which, NAMES)), None)
