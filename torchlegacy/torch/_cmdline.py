"""Cmdline."""
