"""Writes the type stubs and docs/reference.md from the library's own declarations: `python -m buildtools.reference`."""
