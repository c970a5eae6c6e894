"""Timer."""
