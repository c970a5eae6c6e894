"""Replays the recorded cases on Cuda tensors."""

import re

import pytest

from compat_tests.test_cases import CASES, check, run
from tests.cuda.references import draw_on_the_cpu, on_host, order_ties_as_the_cpu
from torchlegacy import torch

pytestmark = pytest.mark.filterwarnings("ignore:.*has no GPU kernel")

ELEMENTS = "Byte|Char|Short|Int|Long|Float|Double|Half"
#: A confusion matrix, the CPU generator's state and an image decoded to a named type are never Cuda tensors.
GIVES_CPU_TYPES = re.compile(r"\.mat\b|getRNGState\(\)\n.*type\(|decompress\w*\(.*'(byte|float|double)'")
GIVES_SIZES = re.compile(r"(\w+) = .*\.(?:size|stride)\(\)")


@pytest.fixture(scope="module", autouse=True)
def comparable():
    with pytest.MonkeyPatch.context() as monkeypatch:
        draw_on_the_cpu(monkeypatch)
        order_ties_as_the_cpu(monkeypatch)
        yield


def with_cuda_names(text):
    text = re.sub(rf"\btorch\.({ELEMENTS})(Tensor|Storage)\b", r"torch.Cuda\1\2", text)
    text = re.sub(rf"\.({ELEMENTS.lower()})\(\)", lambda found: f".cuda{found[1].title()}()", text)
    # As an argument, a LongStorage holds sizes, unless a LongTensor is to view it.
    text = re.sub(r"((?<!LongTensor)\(|, )torch\.CudaLongStorage\((?!\))", r"\1torch.LongStorage(", text)
    return re.sub(r"([cC]uda)Float", r"\1", text)


def with_cuda_classes(value):
    if isinstance(value, str):
        return with_cuda_names(value)
    if isinstance(value, list):
        return [with_cuda_classes(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "data" in value:
        family = "tensor" if "tensor" in value else "storage"
        return value | {"class": with_cuda_names(f"torch.{value[family]}{family.title()}")}
    return {key: with_cuda_classes(item) for key, item in value.items()}


def results_on_the_host(case):
    code, names = case["python"], case.get("expect", {}).keys()
    return names if GIVES_CPU_TYPES.search(code) else names & set(GIVES_SIZES.findall(code))


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    on_gpu = with_cuda_classes(case)
    torch.setdefaulttensortype("torch.CudaDoubleTensor")
    scope = run(on_gpu)
    for name in results_on_the_host(case):
        on_gpu["expect"][name], scope[name] = case["expect"][name], on_host(scope[name])
    check(on_gpu, scope)
