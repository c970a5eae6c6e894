"""Misuses every module and criterion, and every function of THNN and image, and prints each call that ends badly.

    python -m tests.nn.bad_calls SEED TRIALS_FOR_EACH [PATTERN]

It runs in a process of its own, since a fault may be a signal or a hang, and since it caps its memory.
"""

import contextlib
import faulthandler
import inspect
import io
import random
import re
import sys
import traceback
from functools import partial
from unittest import mock

from tests.api.bad_calls import ODD_NUMBERS, Arguments, cap_memory, fault_of, is_sound, shown
from tests.nn.catalogue import CRITERIA, MODULES
from tests.nn.test_containers_and_tables import converted, strided
from torchlegacy import THNN, Table, TorchError, image, nn, torch

# These reach files or a screen.
LEFT_OUT = re.compile("image.(save|load|display|window|get)")
UPKEEP = (
    str,
    *[lambda m, name=name: m[name] and m[name]() for name in ("float", "clone", "clearState", "reset", "evaluate")],
    lambda m: m["getParameters"] and (m.zeroGradParameters(), m.updateParameters(0.1), m.getParameters()),
    torch.serialize,
)


class Spoiler:
    """Changes a good value a little, so that the call gets past its first checks. `story` says what it did."""

    def __init__(self, rng):
        self.rng, self.maker, self.story = rng, Arguments(rng), []

    def tensor(self, x):
        rng, sizes = self.rng, list(x.size()) or [1]
        match rng.randrange(8):
            case 0:
                return x.type(f"torch.{rng.choice(('Byte', 'Long', 'Float', 'Double'))}Tensor")
            case 1 if x.dim():
                return strided(x)
            case 2 if x.dim():
                return self.maker.spoiled(x.clone())
            case 3:
                return x.clone().fill(rng.choice((0, -1, 9, 99, 2**31, 2**40, -(2**40))))
            case 4:
                sizes.insert(rng.randint(0, len(sizes)), rng.randint(1, 2))
            case 5:
                del sizes[rng.randrange(len(sizes))]
            case _:
                place = rng.randrange(len(sizes))
                sizes[place] = rng.choice((1, sizes[place] + 1, max(sizes[place] - 1, 1), sizes[place] + 17))
        return x.new(*sizes).fill(1)

    def changed(self, value):
        rng = self.rng
        if rng.random() < 0.2:
            return rng.choice((None, Table(), Table(value), self.maker.anything(), self.maker.anything()))
        if torch.isTensor(value):
            return self.tensor(value)
        if isinstance(value, Table | list) and len(value):
            items, place = list(value), rng.randrange(len(value))
            items[place : place + 1] = rng.choice(([], [items[place]] * 2, *[[self.changed(items[place])]] * 4))
            return Table(*items)
        if isinstance(value, bool):
            return not value
        if isinstance(value, int | float):
            return rng.choice((value + 1, value - 1, float(value), 0, -1, 9, rng.choice(ODD_NUMBERS)))
        return self.maker.anything()

    def spoil(self, name, value):
        value = self.changed(value)
        self.story.append(f"{name}={shown(value)}")
        return value

    def damage(self, component):
        layer = self.rng.choice(list(component.listModules())) if component["listModules"] else component
        name = self.rng.choice(sorted(vars(layer)))
        if self.rng.random() < 0.2:
            self.story.append(f"del {name}")
            delattr(layer, name)
        else:
            layer[name] = self.spoil(f".{name}", layer[name])


def go_back(spoiler, component, input, second):
    names = (
        "backward",
        "updateGradInput",
        *(("accGradParameters", "backwardUpdate") * isinstance(component, nn.Module)),
    )
    name = spoiler.rng.choice(names)
    component[name](input, second, *[0.1] * (name == "backwardUpdate"))


def example_of(make):
    """A module or a criterion after one pass, with the two arguments of `backward`, and a call of `forward`."""
    component, input, *target = make()
    output = component.forward(input, *target)
    second = target[0] if target else converted(output, lambda y: y.clone() if torch.isTensor(y) else y)
    return component, input, second, lambda x, y: component.forward(x, *[y] * len(target))


def wrong_data(make, spoiler):
    component, input, second, forward = example_of(make)
    if spoiler.rng.random() < 0.6:
        input = spoiler.spoil("input", input)
    else:
        second = spoiler.spoil("second", second)
    if spoiler.rng.random() < 0.6:
        output = forward(input, second)
        second = output if isinstance(component, nn.Module) and spoiler.rng.random() < 0.6 else second
    go_back(spoiler, component, input, second)


def wrong_fields(make, spoiler):
    component, input, second, forward = example_of(make)
    spoiler.damage(component)
    if spoiler.rng.random() < 0.25:
        spoiler.rng.choice(UPKEEP)(component)
    if spoiler.rng.random() < 0.6:
        output = forward(input, second)
        second = output if isinstance(component, nn.Module) else second
    go_back(spoiler, component, input, second)


def wrong_construction(make, spoiler):
    good, input, second, _ = example_of(make)
    names = list(inspect.signature(type(good).__init__).parameters)[1:]
    arguments = [spoiler.rng.randint(1, 3) if good[name] is None else good[name] for name in names]
    arguments = arguments[: spoiler.rng.choice((99, 99, spoiler.rng.randint(0, 9)))]
    if arguments:
        place = spoiler.rng.randrange(len(arguments))
        arguments[place] = spoiler.changed(arguments[place])
    spoiler.story += map(shown, arguments)
    component = type(good)(*arguments)
    str(component)
    is_module = isinstance(component, nn.Module)
    output = component.forward(input) if is_module else component.forward(input, second)
    go_back(spoiler, component, input, output if is_module else second)


def call_checked(function, arguments):
    """A refused call must also change nothing, unless a tensor came twice or had lost its storage."""
    tensors = [x for x in arguments if torch.isTensor(x)]
    is_plain = all(map(is_sound, tensors)) and len(set(map(id, tensors))) == len(tensors)
    fault = fault_of(function, arguments, tensors if is_plain else [])
    assert fault is None, fault


def wrong_kernel_call(make, spoiler):
    """Repeats one of an example's own calls of THNN, with an argument changed or given twice."""
    calls, functions, rng = [], {name: getattr(THNN, name) for name in THNN.__all__}, spoiler.rng

    def record(function, *arguments):
        calls.append((function, list(arguments)))
        return function(*arguments)

    with mock.patch.dict(vars(THNN), {name: partial(record, function) for name, function in functions.items()}):
        component, input, second, _ = example_of(make)
        component.backward(input, second)
    for function, arguments in rng.sample(calls, min(len(calls), 3)):
        for place in rng.sample(range(len(arguments)), rng.choice((1, 1, 2))):
            arguments[place] = rng.choice(arguments) if rng.random() < 0.2 else spoiler.changed(arguments[place])
        spoiler.story = [function.__name__, *map(shown, arguments)]
        call_checked(function, arguments)


def wrong_call(function, spoiler):
    maker = spoiler.maker
    maker.type = spoiler.rng.choice(("Float", "Double", "Float", "Double", "Byte"))
    maker.shape = [spoiler.rng.choice((1, 3, 3, 4)) for _ in range(spoiler.rng.randint(1, 5))]
    arguments = maker.for_call_of(function, None)
    spoiler.story += map(shown, arguments)
    call_checked(function, arguments)


def trials():
    for name, make in (MODULES | CRITERIA).items():
        for trial in (wrong_data, wrong_fields, wrong_construction, wrong_kernel_call):
            yield f"{trial.__name__} {name}", partial(trial, make)
    for package in (THNN, image):
        for name in package.__all__:
            if callable(function := getattr(package, name)):
                yield f"wrong_call {package.__name__}.{name}", partial(wrong_call, function)


def main(seed, count, pattern=""):
    cap_memory()
    for name, trial in trials():
        if LEFT_OUT.search(name) or not re.search(pattern, name):
            continue
        print(name, file=sys.stderr)
        faulthandler.dump_traceback_later(30, exit=True)
        rng = random.Random(f"{seed} {name}")
        for _ in range(int(count)):
            torch.manualSeed(rng.randrange(2**31))
            spoiler = Spoiler(rng)
            try:
                with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(TorchError):
                    trial(spoiler)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(
                    f"{place.filename}:{place.lineno}: {error!r:.150}: {name}: {', '.join(spoiler.story)}", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
