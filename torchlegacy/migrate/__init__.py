"""Lua text to Python text."""
