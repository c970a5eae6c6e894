"""Blas."""
