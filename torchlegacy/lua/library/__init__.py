"""Lua's standard library as Torch's LuaJIT has it: one module for each library, whose `__all__` lists its fields."""
