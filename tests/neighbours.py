"""Programs in which torchlegacy shares a process. test_processes.py runs each in a new one, by its name."""

import hashlib
import importlib
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def work(seed):
    """A digest of parallel kernels, a network, LAPACK and a file, which is the same on any number of threads."""
    import numpy as np

    from torchlegacy import nn, torch

    rng = np.random.default_rng(seed)
    x = torch.from_numpy(rng.standard_normal((400, 400), np.float32))
    layer = nn.Sequential().add(nn.SpatialConvolution(16, 16, 3, 3)).add(nn.SpatialBatchNormalization(16)).float()
    weights = layer.getParameters()[0]
    weights.copy(x.view(-1).narrow(1, 1, weights.nElement()))
    images = x.view(16, 16, 25, 25)
    results = [x * x, x.clone().tanh(), *x.view(-1).sort(), x.sum(1), torch.inverse(x.double())]
    results += [layer.backward(images, layer.forward(images)), torch.deserialize(torch.serialize(x))]
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in results)).hexdigest()


def thread_settings():
    import threadpoolctl

    settings = {library["filepath"]: library["num_threads"] for library in threadpoolctl.threadpool_info()}
    return settings | ({"torch": sys.modules["torch"].get_num_threads()} if "torch" in sys.modules else {})


def python_threads():
    # First, so that the threads also meet in everything that loads on first use.
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(work, [0, 1] * 6))
    settings = thread_settings()
    assert together == [work(0), work(1)] * 6
    assert len(set(settings.values())) == 1, f"SciPy's BLAS has not the threads that the others have: {settings}"


def resized_while_in_use():
    """Each call gives a result or an error, and memory stays sound, though the result may be of any moment."""
    from torchlegacy import TorchError, torch

    x, finished = torch.ones(600, 600), threading.Event()

    def resize():
        while not finished.is_set():
            x.storage().resize(0)
            x.resize(1).resize(600, 600).fill(1)

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        resizing = pool.submit(resize)
        for call in [x.sum, x.clone, x.sort, x.cumsum, lambda: x * x, lambda: x.max(1), lambda: x.add(x.t())] * 8:
            try:
                call()
            except TorchError:
                continue
        finished.set()
        resizing.result()
    assert x.resize(600, 600).fill(1).sum() == 600 * 600


def processes(method):
    expected = [work(0), work(1)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(work, [0, 1]) == expected
    assert work(0) == expected[0]


def forked_while_a_thread_computes():
    expected, finished = work(0), threading.Event()

    def keep_busy():
        while not finished.is_set():
            work(1)

    with ThreadPoolExecutor(1) as threads:
        busy = threads.submit(keep_busy)
        for _ in range(4):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply(work, [0]) == expected
        finished.set()
        busy.result()


def beside(order):
    import numpy as np

    expected = work(0) if order == "after us" else None
    pytorch, linalg, cluster = map(importlib.import_module, ["torch", "scipy.linalg", "sklearn.cluster"])
    pytorch.set_num_threads(3)
    before = thread_settings()
    from torchlegacy import torch

    torch.setnumthreads(4)
    points = np.repeat(np.eye(300), 4, 0)
    for _ in range(2):
        assert pytorch.ones(300, 300).mm(pytorch.ones(300, 300)).sum() == 300**3
        assert linalg.det(np.eye(300)) == 1
        assert cluster.KMeans(300, init=np.eye(300), n_init=1).fit(points).inertia_ < 1e-9
        assert work(0) == (expected := expected or work(0))
    assert thread_settings().items() >= before.items()
    assert torch.getnumthreads() in (1, 4)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
