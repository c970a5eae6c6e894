"""Storages, tensors, call dispatch, and the CPU's kernels."""
