"""The workloads of nn.

A layer's row is a forward and a backward pass, with the gradients of the input and of the parameters. The whole
programs are in `programs`.
"""

from pathlib import Path

from benchmarks.rows import Row

Workload = tuple[str, dict[str, tuple[int, ...]], str, str]


def _pass(name: str, shape: tuple[int, ...], ours: list[str], pytorch: list[str]) -> Workload:
    layers = "".join(f".add(nn.{layer})" for layer in ours)
    return (
        name,
        {"x": shape},
        f"m = nn.Sequential(){layers}.float()\ng = m.forward(x).clone().normal()\nm.forward(x); m.backward(x, g)",
        f"m = nn.Sequential({', '.join(f'nn.{layer}' for layer in pytorch)})\n"
        "g, wanted = torch.randn_like(m(x)), (x.requires_grad_(), *m.parameters())\n"
        "torch.autograd.grad(m(x), wanted, g)",
    )


def _convolution(name: str, shape: tuple[int, ...], outputs: int, kernel: int, stride: int, padding: int) -> Workload:
    ours, pytorch = (
        ("SpatialFullConvolution", "ConvTranspose2d") if "full" in name else ("SpatialConvolution", "Conv2d")
    )
    return _pass(
        f"{name} {kernel}x{kernel}/{stride} {shape[1]}-{outputs} at {shape[2]} x{shape[0]}",
        shape,
        [f"{ours}{(shape[1], outputs, kernel, kernel, stride, stride, padding, padding)}"],
        [f"{pytorch}{(shape[1], outputs, kernel, stride, padding)}"],
    )


LAYERS = [
    _pass(
        "conv 3x3 64ch 56x56 x8",
        (8, 64, 56, 56),
        ["SpatialConvolution(64, 64, 3, 3, 1, 1, 1, 1)"],
        ["Conv2d(64, 64, 3, 1, 1)"],
    ),
    _pass(
        "conv 7x7/2 stem x4",
        (4, 3, 224, 224),
        ["SpatialConvolution(3, 64, 7, 7, 2, 2, 3, 3)"],
        ["Conv2d(3, 64, 7, 2, 3)"],
    ),
    _pass("max pooling 3/2", (8, 64, 56, 56), ["SpatialMaxPooling(3, 3, 2, 2, 1, 1)"], ["MaxPool2d(3, 2, 1)"]),
    _pass("batch norm", (8, 64, 56, 56), ["SpatialBatchNormalization(64)"], ["BatchNorm2d(64)"]),
    _pass("LogSoftMax 256x5000", (256, 5000), ["LogSoftMax()"], ["LogSoftmax(1)"]),
    _pass(
        "MLP 784-512-10 x128",
        (128, 784),
        ["Linear(784, 512)", "ReLU()", "Linear(512, 10)"],
        ["Linear(784, 512)", "ReLU()", "Linear(512, 10)"],
    ),
    _pass(
        "LeNet x64",
        (64, 1, 28, 28),
        [
            *["SpatialConvolution(1, 20, 5, 5)", "ReLU()", "SpatialMaxPooling(2, 2, 2, 2)"],
            *["SpatialConvolution(20, 50, 5, 5)", "ReLU()", "SpatialMaxPooling(2, 2, 2, 2)"],
            *["View(800)", "Linear(800, 500)", "ReLU()", "Linear(500, 10)"],
        ],
        [
            *["Conv2d(1, 20, 5)", "ReLU()", "MaxPool2d(2)"],
            *["Conv2d(20, 50, 5)", "ReLU()", "MaxPool2d(2)"],
            *["Flatten()", "Linear(800, 500)", "ReLU()", "Linear(500, 10)"],
        ],
    ),
]


def _program(name: str, stem: str) -> Row:
    python = "from benchmarks.programs.{}_{} import prepare\nstep = prepare()\nstep()"
    lua = f"local step = dofile([==[{Path(__file__).with_name('programs') / stem}_torch7.lua]==])()\nstep()"
    return Row("training", name, {}, python.format(stem, "torchlegacy"), lua, python.format(stem, "pytorch"))


PROGRAMS = [
    _program("ResNet-18 224x224 x8", "resnet18"),
    _program("DCGAN 64x64 x32", "dcgan"),
    _program("LSTM 2x128, 50 steps x50", "lstm"),
    _program("style transfer 512x512, forward", "style_transfer"),
]

CONVOLUTIONS = [
    *[_convolution("ResNet", (8, 64 << n, 56 >> n, 56 >> n), 64 << n, 3, 1, 1) for n in (1, 2, 3)],
    *[_convolution("ResNet", (8, 64 << n, 56 >> n, 56 >> n), 128 << n, k, 2, k // 2) for k in (3, 1) for n in range(3)],
    _convolution("DCGAN", (32, 3, 64, 64), 64, 4, 2, 1),
    *[_convolution("DCGAN", (32, 64 << n, 32 >> n, 32 >> n), 128 << n, 4, 2, 1) for n in range(3)],
    *[_convolution("DCGAN full", (32, 512 >> n, 4 << n, 4 << n), 256 >> n, 4, 2, 1) for n in range(3)],
    _convolution("DCGAN full", (32, 64, 32, 32), 3, 4, 2, 1),
]
