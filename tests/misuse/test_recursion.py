"""An endless recursion through native code ends in an error, however high Python's limit is."""

import subprocess
import sys

import pytest

RECURSE = """
import sys, threading
from torchlegacy import Table, TorchError, lua, nn, nngraph, torch

def through_apply(*_):
    torch.ones(1).apply(through_apply)

def through_a_metatable():
    lua.setmetatable(Table(), Table(__index=lambda table, key: table[key])).missing

def through_a_graph():
    start, layer = nn.Identity()(), nn.Identity()
    graph = nn.gModule([start], [layer(start)])
    layer.updateOutput = lambda self, input: graph.forward(input)
    graph.forward(torch.ones(1))

def attempt():
    try:
        globals()[sys.argv[1]]()
    except (RecursionError, TorchError) as error:
        print("the stack is nearly full" in str(error))

sys.setrecursionlimit(1_000_000)
threading.stack_size(1 << 20)
thread = threading.Thread(target=attempt)
thread.start()
thread.join()
"""


@pytest.mark.parametrize("way", ["through_apply", "through_a_metatable", "through_a_graph"])
def test_the_stack_does_not_overflow(way):
    done = subprocess.run([sys.executable, "-c", RECURSE, way], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr[-2000:]
