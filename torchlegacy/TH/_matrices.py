"""Diagonals, triangles and the cross product."""
