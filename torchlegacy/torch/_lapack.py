"""Lapack."""
