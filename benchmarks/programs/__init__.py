"""Whole programs, each doing the same work in every library, and written as that library's users would write it.

`NAME_torchlegacy.py` and `NAME_pytorch.py` have a `prepare()` that returns the step to be timed, and `NAME_torch7.lua`
returns such a function.
"""
