"""A graph's short cut through the common layers must do what the layers' own methods do."""

import random

import numpy as np
import pytest

from torchlegacy import THNN, Table, TorchError, nn, torch


def random_cell(seed, width):
    """Two inputs and three outputs of this width, with every node used."""
    rng = random.Random(seed)
    inputs = [nn.Identity()(), nn.Identity()()]
    nodes, unused = list(inputs), list(inputs)

    def pick():
        return unused.pop(0) if unused else rng.choice(nodes)

    def gates():
        return nn.Linear(width, 3 * width, rng.random() < 0.7)(pick())

    def narrowed():
        wide = gates()
        return [nn.Narrow(2, start, width)(wide) for start in (1, width + 2)]

    makers = [
        lambda: [rng.choice([nn.Sigmoid, nn.Tanh, nn.ReLU, nn.Identity, nn.SoftMax])()(pick())],
        lambda: [nn.ReLU(True)(nn.Linear(width, width)(pick()))],
        lambda: [nn.Threshold(0.1, -1)(pick())],
        lambda: [rng.choice([nn.CAddTable, nn.CMulTable])()([nn.Tanh()(pick()) for _ in range(rng.randint(2, 3))])],
        lambda: list(nn.SplitTable(2)(nn.Reshape(3, width, True)(gates())).split(3)),
        narrowed,
    ]
    for make in rng.sample(makers * 3, 18):
        made = make()
        nodes += made
        unused += made
    last = nn.CAddTable()([nn.Sigmoid()(node) for node in (*unused, nodes[2])])
    return nn.gModule(inputs, [last, nn.Tanh()(nodes[3]), nn.Identity()(nodes[-1])])


def without_short_cuts(graph):
    """A subclass may differ in any way, so it is always called."""
    plain = graph.clone()
    for module in plain.modules:
        module.__class__ = type("Plain", (type(module),), {}, typename="")
    return plain


def arrays(value):
    return [x for item in value for x in arrays(item)] if isinstance(value, Table) else [np.array(value)]


def state(graph, *names):
    return [x for module in graph.modules for name in names if module[name] is not None for x in arrays(module[name])]


def assert_same(ours, theirs):
    for x, y in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize(("seed", "rows", "width"), [(0, 1, 3), (1, 3, 40), (2, 37, 33), (3, 50, 128), (4, 700, 5)])
@pytest.mark.parametrize("kind", ["torch.FloatTensor", "torch.DoubleTensor"])
def test_a_graph_leaves_what_its_layers_would_on_any_number_of_threads(seed, rows, width, kind):
    torch.setdefaulttensortype(kind)
    torch.manualSeed(seed)
    first = random_cell(seed, width)
    graphs = {1: first, 3: first.clone(), 2: without_short_cuts(first)}
    for step, batch in enumerate((rows, rows, rows, rows + 1, rows + 1)):
        wide = torch.randn(batch, 2 * width)
        inputs = Table(
            wide.narrow(2, 2, width), torch.randn(width, batch).t() if step == 2 else torch.randn(batch, width)
        )
        gradients = Table(
            torch.randn(batch, width), wide.narrow(2, 1, width), torch.randn(1, width).expand(batch, width)
        )
        for threads, graph in graphs.items():
            torch.setnumthreads(threads)
            graph.forward(inputs)
            graph.backward(inputs, gradients, 0.5)
        fields = "output", "gradInput", "gradWeight"
        assert_same(state(graphs[1], *fields), state(graphs[2], *fields))
        assert_same(state(graphs[1], *fields, "gradBias"), state(graphs[3], *fields, "gradBias"))
        for ours, theirs in zip(state(graphs[1], "gradBias"), state(graphs[2], "gradBias"), strict=True):
            np.testing.assert_allclose(ours, theirs, 0, 8 * np.finfo(ours.dtype).eps * max(1, abs(theirs).max()))


def warm_chain(*layers, rows=64, width=64):
    node = start = nn.Identity()()
    for layer in layers:
        node = layer(node)
    graph, x = nn.gModule([start], [node]), torch.randn(rows, width)
    for _ in range(2):
        graph.backward(x, graph.forward(x).clone())
    return graph, torch.randn(rows, width)


@pytest.mark.parametrize("owner", ["module", "class", "THNN"])
def test_a_replaced_method_is_called_and_finds_its_input_ready(owner, monkeypatch):
    linear, tanh, seen = nn.Linear(64, 64), nn.Tanh(), []
    graph, x = warm_chain(linear, tanh, nn.Sigmoid())

    def method(self, input):
        seen.append(input.clone())
        return self.output.copy(input)

    if owner == "THNN":
        monkeypatch.setattr(THNN, "Tanh_updateOutput", lambda input, output: method(tanh, input))
    elif owner == "class":
        monkeypatch.setattr(nn.Tanh, "updateOutput", method)
    else:
        tanh.updateOutput = method
    output, expected = graph.forward(x), linear.clone().forward(x)
    assert_same(arrays(Table(*seen, output)), arrays(Table(expected, torch.sigmoid(expected))))


def test_a_hook_on_a_layer_without_parameters_is_called():
    tanh, scales = nn.Tanh(), []
    graph, x = warm_chain(tanh)
    tanh.accGradParameters = lambda self, input, gradOutput, scale: scales.append(scale)
    graph.backward(x, graph.forward(x), 3)
    assert scales == [3]


def test_changed_options_take_effect():
    reshape, split, narrow = nn.Reshape(4, 16), nn.SplitTable(2), nn.Narrow(2, 1, 8)
    graph, x = warm_chain(nn.Tanh(), reshape, split, nn.CAddTable(), narrow)
    reshape.batchsize[2], reshape.batchsize[3], split.dimension, narrow.index = 16, 4, 3, 5
    assert_same(arrays(graph.forward(x)), arrays(without_short_cuts(graph).forward(x)))


def test_a_layer_that_needs_other_threads_rows_waits_for_them():
    """The second Linear's weight is the first one's output, and the Narrow shifts the rows."""
    torch.setnumthreads(2)
    first, second = nn.Linear(64, 64), nn.Linear(64, 64)
    graph, x = warm_chain(first, nn.Tanh(), second, nn.Narrow(1, 20, 40), nn.Sigmoid())
    second.weight = first.output
    output = graph.forward(x).clone()
    expected = torch.sigmoid(second.forward(torch.tanh(first.forward(x))).narrow(1, 20, 40))
    assert_same(arrays(output), arrays(expected))


def test_the_layers_before_a_failure_have_run():
    first, second = nn.Linear(64, 64), nn.Linear(64, 64)
    graph, x = warm_chain(first, second)
    second.weight.storage().resize(5)
    with pytest.raises(TorchError, match=r"modules\[3\]"):
        graph.forward(x)
    assert_same(arrays(first.output), arrays(first.clone().forward(x)))


@pytest.mark.parametrize("rows", [1, 9, 40])
def test_a_sequence_leaves_what_its_layers_would(rows):
    chain = nn.Sequential().add(nn.Linear(70, 300)).add(nn.ReLU()).add(nn.Linear(300, 260)).add(nn.Reshape(2, 130))
    chain.add(nn.SplitTable(2)).add(nn.CMulTable()).add(nn.Tanh()).add(nn.Linear(130, 5)).add(nn.LogSoftMax())
    plain = without_short_cuts(chain)
    for _ in range(3):
        x, gradient = torch.randn(rows, 70), torch.randn(rows, 5)
        for model in (chain, plain):
            model.forward(x)
            model.backward(x, gradient, 2)
        assert_same(
            state(chain, "output", "gradInput", "gradWeight"), state(plain, "output", "gradInput", "gradWeight")
        )


def test_a_sequence_calls_a_replaced_backward_and_rethrow_errors():
    tanh, calls, x = nn.Tanh(), [], torch.randn(3, 4)
    chain = nn.Sequential().add(tanh)
    chain.backward(x, chain.forward(x))
    tanh.backward = lambda self, input, gradOutput, scale: calls.append("backward")
    chain.backward(x, x)
    chain.rethrowErrors = lambda self, module, index, method, input: calls.append(method)
    chain.forward(x)
    assert calls == ["backward", "updateOutput"]
