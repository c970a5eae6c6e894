"""The GPU: CuPy's memory and streams, the compiling and launching of the kernels in cuda/, and the back end on them."""
