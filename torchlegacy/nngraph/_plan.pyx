"""A graph's passes as flat lists of steps. Native, because a recurrent network takes thousands of steps a batch.

Only the wiring is compiled. Modules, inputs and gradients stay in each node's `data`, where scripts read and set them.
"""

cimport cython

from torchlegacy._base.table cimport Table
from torchlegacy._kernels.tensor cimport TensorBase

from torchlegacy._base.errors import TorchTypeError, TorchValueError
from torchlegacy._base.table import as_table, is_table
from torchlegacy.nn._checks import describe
from torchlegacy.nn.utils import recursiveAdd, recursiveCopy, recursiveResizeAs
from torchlegacy.TH._elementwise import plus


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


cdef inline Table slots(Table data, str name):
    """The table in this field, which is made if need be."""
    found = data.fields.get(name)
    if type(found) is not Table:
        found = data.fields[name] = Table() if found is None else as_table(found)
    return <Table>found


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


cdef object total_gradient(Table data, bint is_summed):
    """The sum of what the node's consumers sent back. It is kept in `gradOutputBuffer` if there are several terms."""
    cdef list terms = slots(data, "gradOutput").array
    if len(terms) < 2:
        return terms[0] if terms else None
    total = data.fields.get("gradOutputBuffer")
    if total is None:
        real = [term for term in terms if not is_placeholder(term)]
        if len(real) < 2:
            return (real or terms)[0]
    elif is_summed:
        return total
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
    cdef list forward_steps, backward_steps
    cdef readonly Table current
    cdef readonly tuple arguments

    def __cinit__(self, Table forwardnodes not None, Table backwardnodes not None):
        self.forwardnodes, self.backwardnodes = forwardnodes, backwardnodes
        self.forward_steps = [Step(node, True) for node in forwardnodes]
        self.backward_steps = [Step(node, False) for node in backwardnodes]
        self.arguments = ()

    def follows(self, forwardnodes, backwardnodes):
        """Whether these are still the lists that were compiled."""
        return (
            forwardnodes is self.forwardnodes
            and backwardnodes is self.backwardnodes
            and len(self.forwardnodes.array) == len(self.forward_steps)
            and len(self.backwardnodes.array) == len(self.backward_steps)
        )

    cdef inline object enter(self, Step step, bint verbose):
        """Notes where the pass is, and returns the node's module."""
        self.current = step.data
        if verbose:
            print(" V : " + step.node.label())
        return step.data.fields.get("module")

    cdef inline void finish(self) noexcept:
        self.current, self.arguments = None, ()

    def forward(self, action, Table start not None, list inputs not None, bint verbose):
        """`action` is the name of a method of modules, or a function of a module and its input."""
        cdef Step step
        cdef Table first = slots(start, "input")
        cdef bint is_name = isinstance(action, str)
        first.array = inputs
        for step in self.forward_steps:
            module, value = self.enter(step, verbose), input_of(step.data)
            if step.selects:
                value = items_of(value, "split")[step.selects]
            elif module is not None:
                self.arguments = (value,)
                value = getattr(module, action)(value) if is_name else action(module, value)
            elif step.splits and len(items_of(value, f"split({step.splits})")) != step.splits:
                raise TorchValueError(f"split({step.splits}) cannot split {describe(value)}")
            for k in range(len(step.receivers)):
                slots(<Table>step.receivers[k], "input")[step.positions[k]] = value
        self.finish()

    def backward(self, Table end not None, gradient, bint verbose):
        cdef Step step
        cdef Table received, parts
        for step in self.backward_steps:
            del slots(step.data, "gradOutput").array[:]
        slots(end, "gradOutput")[1] = gradient
        for step in self.backward_steps:
            module = self.enter(step, verbose)
            self.arguments = ()
            gradient = total_gradient(step.data, False)
            if module is not None:
                self.arguments = (input_of(step.data), gradient)
                gradient = module.updateGradInput(*self.arguments)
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

    def accumulate(self, str method, scale, bint verbose):
        """Calls the method of each module with its input, the gradient that `backward` left for it, and the scale."""
        cdef Step step
        for step in self.backward_steps:
            module = self.enter(step, verbose)
            if module is not None:
                self.arguments = (input_of(step.data), total_gradient(step.data, True), scale)
                getattr(module, method)(*self.arguments)
        self.finish()
