"""What translated scripts import."""
