"""The packages that `require` finds by name.

A module's `__all__` lists the fields of its table. It may also have `GLOBALS`, the globals that requiring it defines,
and `EXPORT`, what `require` returns in place of that table.
"""
