"""What setup.py needs to turn the Cython sources into extension modules."""
