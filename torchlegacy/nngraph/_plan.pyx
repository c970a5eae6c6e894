"""A graph's passes as flat lists of steps. Native, because a recurrent network takes thousands of steps a batch.

Only the wiring is compiled. Modules, inputs and gradients stay in each node's `data`, where scripts read and set them.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport Py_XDECREF

from torchlegacy._base.table cimport Table
from torchlegacy._kernels.tensor cimport TensorBase
from torchlegacy.nn._queued cimport GRAD_INPUT, GRAD_PARAMETERS, OTHER, OUTPUT, Pass, accumulates

from torchlegacy._base.errors import TorchTypeError, TorchValueError
from torchlegacy._base.table import as_table, is_table
from torchlegacy.nn._checks import describe
from torchlegacy.nn.utils import recursiveAdd, recursiveCopy, recursiveResizeAs
from torchlegacy.nngraph._trail import Trail
from torchlegacy.TH._elementwise import plus


cdef extern from "Python.h":
    ctypedef struct PyVarObject
    void Py_SET_SIZE(PyVarObject*, Py_ssize_t)

cdef enum:
    SURVEY_PERIOD = 4096


@cython.final
cdef class Step:
    cdef object node
    cdef Table data
    # The data of each node that this one hands something to, and the position of the input that joins the two.
    cdef list receivers, positions
    cdef Py_ssize_t selects, splits

    def __cinit__(self, node, bint forward):
        self.node, self.data = node, node.data
        self.receivers = [as_table(child.data) for child in node.children]
        self.positions = [
            other.mapindex[node.data] if forward else node.data.mapindex[other] for other in self.receivers
        ]
        self.selects, self.splits = node.data.selectindex or 0, node.data.nSplitOutputs or 0


@cython.final
cdef class Route:
    """The steps of one direction, and where their objects lie in memory."""

    cdef list steps
    cdef tuple node_fields, module_fields
    cdef object trail
    cdef Py_ssize_t passes

    def __cinit__(self, Table nodes, bint forward):
        self.steps = [Step(node, forward) for node in nodes]
        self.node_fields = ("input",) if forward else ("input", "gradOutput", "gradOutputBuffer")
        self.module_fields = ("output", "weight", "bias") + (() if forward else ("gradInput", "gradWeight", "gradBias"))

    cdef list begin(self):
        self.passes += 1
        # The first pass makes the buffers, and few objects move after that.
        if self.passes % SURVEY_PERIOD == 2:
            self.survey()
        if self.trail is not None:
            self.trail.fetch()
        return self.steps

    cdef int survey(self) except -1:
        cdef Step step
        trail = Trail()
        for step in self.steps:
            module = step.data.fields.get("module")
            held = getattr(module, "__dict__", {})
            for value in (step, step.receivers, step.positions, step.data, step.data.fields, module, held):
                trail.note(value, 0)
            for name in self.node_fields:
                trail.note(step.data.fields.get(name), 2)
            for name in self.module_fields:
                trail.note(held.get(name), 2)
        trail.close()
        self.trail = trail
        return 0


cdef inline Table slots(Table data, str name):
    """The table in this field, which is made if need be."""
    found = data.fields.get(name)
    if type(found) is not Table:
        found = data.fields[name] = Table() if found is None else as_table(found)
    return <Table>found


cdef inline int put(Table table, position, value) except -1:
    if type(position) is int and 1 <= <Py_ssize_t>position <= len(table.array) and value is not None:
        table.array[<Py_ssize_t>position - 1] = value
    else:
        table[position] = value
    return 0


cdef inline int empty(list items) except -1:
    """Keeps the list's memory, which `clear` would free."""
    while items:
        item = PyList_GET_ITEM(items, len(items) - 1)
        Py_SET_SIZE(<PyVarObject*>items, len(items) - 1)
        Py_XDECREF(item)
    return 0


cdef inline object input_of(Table data):
    cdef Table inputs = slots(data, "input")
    return inputs.array[0] if len(inputs.array) == 1 else inputs


cdef inline Table items_of(value, str role):
    if type(value) is Table:
        return <Table>value
    if not is_table(value):
        raise TorchTypeError(f"expected a table for {role}, got {describe(value)}")
    return as_table(value)


cdef bint is_placeholder(gradient) except -1:
    """A zero that is expanded to any size stands for no gradient at all."""
    if not isinstance(gradient, TensorBase):
        return False
    storage = gradient._storage
    return storage is not None and len(storage) == 1 and storage[1] == 0


cdef object total_gradient(Pass run, Table data, bint is_summed):
    """The sum of what the node's consumers sent back. It is kept in `gradOutputBuffer` if there are several terms."""
    cdef list terms = slots(data, "gradOutput").array
    if len(terms) < 2:
        return terms[0] if terms else None
    total = data.fields.get("gradOutputBuffer")
    if total is not None and (is_summed or run.add(total, terms)):
        return total
    run.flush()
    if total is None:
        real = [term for term in terms if not is_placeholder(term)]
        if len(real) < 2:
            return (real or terms)[0]
    first = terms[0]
    if isinstance(first, TensorBase):
        if type(total) is not type(first):
            total = first.new()
        for term in terms[1:]:
            first = plus(total, first, term)
    else:
        total = recursiveCopy(recursiveResizeAs(total, first)[0], first)[0]
        for term in terms[1:]:
            recursiveAdd(total, term)
    data.fields["gradOutputBuffer"] = total
    return total


@cython.final
cdef class Plan:
    cdef Table forwardnodes, backwardnodes
    cdef readonly Table current
    cdef object input, gradient
    cdef Route forward_route, backward_route

    def __cinit__(self, Table forwardnodes not None, Table backwardnodes not None):
        self.forwardnodes, self.backwardnodes = forwardnodes, backwardnodes
        self.forward_route, self.backward_route = Route(forwardnodes, True), Route(backwardnodes, False)

    @property
    def arguments(self):
        return tuple([value for value in (self.input, self.gradient) if value is not None])

    def follows(self, forwardnodes, backwardnodes):
        """Whether these are still the lists that were compiled."""
        return (
            forwardnodes is self.forwardnodes
            and backwardnodes is self.backwardnodes
            and len(self.forwardnodes.array) == len(self.forward_route.steps)
            and len(self.backwardnodes.array) == len(self.backward_route.steps)
        )

    cdef inline object enter(self, Pass run, Step step, bint verbose):
        """Notes where the pass is, and returns the node's module."""
        self.current, self.input, self.gradient = step.data, None, None
        if verbose:
            run.flush()  # The label tells of elements that are not finite.
            print(" V : " + step.node.label())
        return step.data.fields.get("module")

    cdef inline void finish(self) noexcept:
        self.current = self.input = self.gradient = None

    def forward(self, Pass run not None, action, Table start not None, list inputs not None, bint verbose):
        """`action` names a method of modules, or is a function of a module and its input. None is updateOutput."""
        cdef Step step
        cdef Table first = slots(start, "input")
        first.array = inputs
        for step in self.forward_route.begin():
            module, value = self.enter(run, step, verbose), input_of(step.data)
            if step.selects:
                value = items_of(value, "split")[step.selects]
            elif module is not None:
                self.input = value
                if action is None:
                    value = run.call(module, "updateOutput", OUTPUT, value, None, None)
                else:
                    value = getattr(module, action)(value) if isinstance(action, str) else action(module, value)
            elif step.splits and len(items_of(value, f"split({step.splits})")) != step.splits:
                raise TorchValueError(f"split({step.splits}) cannot split {describe(value)}")
            for k in range(len(step.receivers)):
                put(slots(<Table>step.receivers[k], "input"), step.positions[k], value)
        self.finish()

    def backward(self, Pass run not None, Table end not None, gradient, bint verbose):
        cdef Step step
        cdef Table received, parts
        for step in self.backward_route.begin():
            empty(slots(step.data, "gradOutput").array)
        slots(end, "gradOutput")[1] = gradient
        for step in self.backward_route.steps:
            module = self.enter(run, step, verbose)
            gradient = total_gradient(run, step.data, False)
            if module is not None:
                self.input, self.gradient = input_of(step.data), gradient
                gradient = run.call(module, "updateGradInput", GRAD_INPUT, self.input, gradient, None)
            if gradient is None:
                continue
            if step.selects:
                received = slots(<Table>step.receivers[0], "gradOutput")
                if not received.array:
                    received.array.append(Table())
                received.array[0][step.selects] = gradient
            elif len(step.receivers) == 1:
                slots(<Table>step.receivers[0], "gradOutput").array.append(gradient)
            elif step.receivers:
                parts = items_of(gradient, "the gradients of several inputs")
                for k in range(len(step.receivers)):
                    part = parts[step.positions[k]]
                    if part is not None:
                        slots(<Table>step.receivers[k], "gradOutput").array.append(part)
        self.finish()

    def accumulate(self, Pass run not None, str name, scale, bint verbose):
        """Calls the method of each module with its input, the gradient that `backward` left for it, and the scale."""
        cdef Step step
        method = GRAD_PARAMETERS if name == "accGradParameters" else OTHER
        for step in self.backward_route.steps:
            module = self.enter(run, step, verbose)
            if module is not None and (method == OTHER or accumulates(module)):
                self.input, self.gradient = input_of(step.data), total_gradient(run, step.data, True)
                run.call(module, name, method, self.input, self.gradient, scale)
        self.finish()
