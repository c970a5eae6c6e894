"""The kernels of nn's layers, under THNN's names and argument order, without the `state` argument."""
