"""The numbered migrations. A released one never changes; the last one's number is the format."""

from importlib.resources import files


def scripts(dialect: str) -> list[str]:
    """The scripts for `sqlite` or `postgres`, in order. The first makes format 1."""
    found = sorted(files(__name__).joinpath(dialect).iterdir(), key=lambda path: path.name)
    return [path.read_text(encoding="utf-8") for path in found if path.name.endswith(".sql")]
