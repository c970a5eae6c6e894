"""Times torchlegacy beside PyTorch, NumPy and Torch7. Run `python -m benchmarks --help`."""
