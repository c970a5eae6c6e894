"""Batch normalisation of samples x channels x places, where the places of a channel are contiguous.

A group of channels is summed and then written straight away, so that its second reading comes from the cache. A large
plane is a group by itself, with vectors running along it. Small planes that lie side by side form a panel, with
vectors running across them and a sum for each column. Sums are kept in double.
"""

from libc.math cimport sqrt

from torchlegacy._kernels.elements cimport DOUBLE, FLOAT, muladd, real
from torchlegacy._kernels.operands cimport Operand, operand
from torchlegacy._kernels.tensor cimport TensorBase
from torchlegacy._kernels.threads cimport run_ranges

from torchlegacy._base.errors import TorchValueError

cdef enum:
    LANES = 32
    LARGE_PLANE = 128
    PANEL = 512
    # Threads share out a panel's columns by about this many, a cache line or two.
    GRAIN = 16
    ROWS = 4
    COST = 4

# The order of a job's arrays: three batches, and then vectors with an element for each channel.
cdef enum:
    X, RESULT, GRADIENT, WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR, SAVED_MEAN, SAVED_SCALE, WEIGHT_GRADIENT, ARRAYS
    BIAS_GRADIENT = BIAS

cdef struct Array:
    char* data  # NULL for one that is left out
    Py_ssize_t sample_step, channel_step  # in bytes

cdef struct Job:
    Array arrays[<int>ARRAYS]
    Py_ssize_t samples, channels, places, grain
    bint is_float, in_panels, backward, training
    double eps, momentum, scale

# Sums and factors are by channel, except where `spread` has just repeated them for each column of a panel.
cdef struct Group:
    Py_ssize_t first, count
    double centres[<int>PANEL]
    double totals[<int>PANEL]
    double products[<int>PANEL]


cdef inline real* at(Job* job, int k, Py_ssize_t sample, Py_ssize_t channel, real _) noexcept nogil:
    cdef Array* array = &job.arrays[k]
    return <real*>(array.data + sample * array.sample_step + channel * array.channel_step)


cdef inline real value_of(Job* job, int k, Py_ssize_t channel, real default) noexcept nogil:
    return at(job, k, 0, channel, default)[0] if job.arrays[k].data else default


cdef void spread(real* values, Py_ssize_t count, Py_ssize_t places) noexcept nogil:
    """Repeats each of the values for each place."""
    cdef Py_ssize_t channel, i
    cdef real value
    for channel in range(count - 1 if places > 1 else -1, -1, -1):
        value = values[channel]
        for i in range(places):
            values[channel * places + i] = value


cdef inline void add_terms(double* total, double* product, real* x, real* gradient, Py_ssize_t i, double centre,
                           bint backward) noexcept nogil:
    cdef double centred = x[i] - centre
    cdef double term = gradient[i] if backward else centred
    total[0] += term
    product[0] = muladd(centred, term, product[0])


cdef inline void sum_plane(Job* job, Group* group, bint backward, real zero) noexcept nogil:
    cdef double totals[<int>LANES]
    cdef double products[<int>LANES]
    cdef double centre = group.centres[0], total = 0, product = 0
    cdef real* x
    cdef real* gradient
    cdef Py_ssize_t sample, _, i, half = LANES
    for i in range(LANES):
        totals[i] = products[i] = 0
    for sample in range(job.samples):
        x = at(job, X, sample, group.first, zero)
        gradient = at(job, GRADIENT, sample, group.first, zero) if backward else x
        for _ in range(job.places // LANES):
            for i in range(LANES):
                add_terms(&totals[i], &products[i], x, gradient, i, centre, backward)
            x, gradient = x + LANES, gradient + LANES
        for i in range(job.places % LANES):
            add_terms(&total, &product, x, gradient, i, centre, backward)
    while half > 1:
        half //= 2
        for i in range(half):
            totals[i] += totals[i + half]
            products[i] += products[i + half]
    group.totals[0], group.products[0] = totals[0] + total, products[0] + product


cdef inline void sum_panel(Job* job, Group* group, bint backward, real zero) noexcept nogil:
    cdef double centres[<int>PANEL]
    cdef double totals[<int>PANEL]
    cdef double products[<int>PANEL]
    cdef double total, product
    cdef real* x
    cdef real* gradient
    cdef Py_ssize_t step = job.arrays[<int>X].sample_step // sizeof(real)
    cdef Py_ssize_t gradient_step = job.arrays[<int>GRADIENT].sample_step // sizeof(real)
    cdef Py_ssize_t sample = 0, row, channel, i, width = group.count * job.places
    for channel in range(group.count):
        centres[channel] = group.centres[channel]
    spread(&centres[0], group.count, job.places)
    for i in range(width):
        totals[i] = products[i] = 0
    while sample < job.samples:
        x = at(job, X, sample, group.first, zero)
        gradient = at(job, GRADIENT, sample, group.first, zero) if backward else x
        if sample + ROWS <= job.samples:
            for i in range(width):
                total, product = totals[i], products[i]
                for row in range(ROWS):
                    add_terms(&total, &product, x + row * step, gradient + row * gradient_step, i, centres[i], backward)
                totals[i], products[i] = total, product
            sample += ROWS
        else:
            for i in range(width):
                add_terms(&totals[i], &products[i], x, gradient, i, centres[i], backward)
            sample += 1
    for channel in range(group.count):
        total = product = 0
        for i in range(channel * job.places, (channel + 1) * job.places):
            total += totals[i]
            product += products[i]
        group.totals[channel], group.products[channel] = total, product


cdef void sum_deviations(Job* job, Group* group, real zero) noexcept nogil:
    """The sums of x - centre and of its square."""
    if job.in_panels:
        sum_panel(job, group, False, zero)
    else:
        sum_plane(job, group, False, zero)


cdef void sum_gradients(Job* job, Group* group, real zero) noexcept nogil:
    """The sums of the gradient and of its product with x - centre."""
    if job.in_panels:
        sum_panel(job, group, True, zero)
    else:
        sum_plane(job, group, True, zero)


cdef void measure(Job* job, Group* group, real zero) noexcept nogil:
    """Saves the batch's statistics, and moves the running ones towards them."""
    cdef Py_ssize_t k, channel
    cdef double n = job.samples * job.places, mean, squares
    cdef real* running
    # Deviations from any one value cancel at most log2(n) bits. A double has those to spare for Float only.
    for k in range(group.count):
        group.centres[k] = value_of(job, X, group.first + k, zero)
    if real is double:
        sum_deviations(job, group, zero)
        for k in range(group.count):
            group.centres[k] += group.totals[k] / n
    sum_deviations(job, group, zero)
    for k in range(group.count):
        channel, mean = group.first + k, group.centres[k] + group.totals[k] / n
        squares = group.products[k] - group.totals[k] * (group.totals[k] / n)
        squares = 0 if squares < 0 else squares
        at(job, SAVED_MEAN, 0, channel, zero)[0] = <real>mean
        at(job, SAVED_SCALE, 0, channel, zero)[0] = <real>(1 / sqrt(squares / n + job.eps) if squares or job.eps else 0)
        running = at(job, RUNNING_MEAN, 0, channel, zero)
        running[0] = <real>(job.momentum * mean + (1 - job.momentum) * running[0])
        running = at(job, RUNNING_VAR, 0, channel, zero)
        running[0] = <real>(job.momentum * (squares / (n - 1)) + (1 - job.momentum) * running[0])


cdef inline void read_statistics(Job* job, Py_ssize_t channel, real* mean, real* scale) noexcept nogil:
    cdef real zero = 0
    if job.training:
        mean[0], scale[0] = value_of(job, SAVED_MEAN, channel, zero), value_of(job, SAVED_SCALE, channel, zero)
    else:
        mean[0] = value_of(job, RUNNING_MEAN, channel, zero)
        scale[0] = <real>(1 / sqrt(value_of(job, RUNNING_VAR, channel, zero) + job.eps))


cdef void forward_group(Job* job, Group* group, real zero) noexcept nogil:
    cdef real means[<int>PANEL]
    cdef real factors[<int>PANEL]
    cdef real shifts[<int>PANEL]
    cdef real* x
    cdef real* out
    cdef Py_ssize_t k, sample, width = group.count * job.places
    if job.training:
        measure(job, group, zero)
    for k in range(group.count):
        read_statistics(job, group.first + k, &means[k], &factors[k])
        factors[k] *= value_of(job, WEIGHT, group.first + k, <real>1)
        shifts[k] = value_of(job, BIAS, group.first + k, zero)
    if job.in_panels:
        spread(&means[0], group.count, job.places)
        spread(&factors[0], group.count, job.places)
        spread(&shifts[0], group.count, job.places)
    cdef real mean = means[0], factor = factors[0], shift = shifts[0]
    for sample in range(job.samples):
        x, out = at(job, X, sample, group.first, zero), at(job, RESULT, sample, group.first, zero)
        if job.in_panels:
            for k in range(width):
                out[k] = muladd(x[k] - means[k], factors[k], shifts[k])
        else:
            for k in range(width):
                out[k] = muladd(x[k] - mean, factor, shift)


cdef void backward_group(Job* job, Group* group, real zero) noexcept nogil:
    cdef real means[<int>PANEL]
    cdef real factors[<int>PANEL]
    cdef real shifts[<int>PANEL]
    cdef real slopes[<int>PANEL]
    cdef Py_ssize_t k, channel
    cdef double share = 1.0 / (job.samples * job.places)
    cdef bint needs_sums = job.training or job.arrays[<int>WEIGHT_GRADIENT].data or job.arrays[<int>BIAS_GRADIENT].data
    for k in range(group.count):
        read_statistics(job, group.first + k, &means[k], &factors[k])
        group.centres[k], group.totals[k], group.products[k] = means[k], 0, 0
    if needs_sums:
        sum_gradients(job, group, zero)
    for k in range(group.count):
        channel = group.first + k
        shifts[k] = <real>(group.totals[k] * share)
        slopes[k] = <real>(-group.products[k] * factors[k] * factors[k] * share)
        group.products[k] *= factors[k]
        # The weight is read first, because it may be its own gradient.
        factors[k] *= value_of(job, WEIGHT, channel, <real>1)
        if job.arrays[<int>WEIGHT_GRADIENT].data:
            at(job, WEIGHT_GRADIENT, 0, channel, zero)[0] += <real>(job.scale * group.products[k])
        if job.arrays[<int>BIAS_GRADIENT].data:
            at(job, BIAS_GRADIENT, 0, channel, zero)[0] += <real>(job.scale * group.totals[k])
    if not job.arrays[<int>RESULT].data:
        return
    if job.in_panels:
        spread(&means[0], group.count, job.places)
        spread(&factors[0], group.count, job.places)
        spread(&shifts[0], group.count, job.places)
        spread(&slopes[0], group.count, job.places)
    write_gradients(job, group, &means[0], &factors[0], &shifts[0], &slopes[0])


cdef inline void write_gradients(Job* job, Group* group, real* means, real* factors, real* shifts,
                                 real* slopes) noexcept nogil:
    cdef real mean = means[0], factor = factors[0], shift = shifts[0], slope = slopes[0]
    cdef real* x
    cdef real* gradient
    cdef real* out
    cdef Py_ssize_t k, sample, width = group.count * job.places
    for sample in range(job.samples):
        x, out = at(job, X, sample, group.first, mean), at(job, RESULT, sample, group.first, mean)
        gradient = at(job, GRADIENT, sample, group.first, mean)
        if job.training and job.in_panels:
            for k in range(width):
                out[k] = muladd(x[k] - means[k], slopes[k], gradient[k] - shifts[k]) * factors[k]
        elif job.training:
            for k in range(width):
                out[k] = muladd(x[k] - mean, slope, gradient[k] - shift) * factor
        elif job.in_panels:
            for k in range(width):
                out[k] = gradient[k] * factors[k]
        else:
            for k in range(width):
                out[k] = gradient[k] * factor


cdef void run_grains(void* shared, Py_ssize_t start, Py_ssize_t stop, char* _) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Group group
    cdef Py_ssize_t end = min(stop * job.grain, job.channels), most = PANEL // job.places if job.in_panels else 1
    group.first = start * job.grain
    while group.first < end:
        group.count = min(end - group.first, most)
        if job.backward and job.is_float:
            backward_group(job, &group, <float>0)
        elif job.backward:
            backward_group(job, &group, <double>0)
        elif job.is_float:
            forward_group(job, &group, <float>0)
        else:
            forward_group(job, &group, <double>0)
        group.first += group.count


cdef bint has_dense_planes(Operand x) noexcept:
    cdef Py_ssize_t places = 1
    for dim in range(x.layout.ndim - 1, 1, -1):
        if x.layout.size[dim] > 1 and x.layout.stride[dim] != places:
            return False
        places *= x.layout.size[dim]
    return True


cdef bint describe(Job* job, int k, Operand x) noexcept:
    """Fills in one of the job's arrays, and says whether the operand is what the kernel assumes."""
    if k > GRADIENT:
        job.arrays[k] = Array(x.data, 0, x.itemsize * (1 if x.contiguous else x.layout.stride[0]))
        return x.count == job.channels and (x.contiguous or x.layout.ndim == 1)
    if x.layout.ndim < 2 or x.layout.size[0] != job.samples or x.layout.size[1] != job.channels:
        return False
    job.arrays[k] = Array(x.data, x.itemsize * x.layout.stride[0], x.itemsize * x.layout.stride[1])
    job.in_panels &= x.layout.stride[1] == job.places
    return x.count == job.samples * job.channels * job.places and has_dense_planes(x)


cdef int run(Job* job, tuple tensors) except -1:
    cdef list operands = [None if tensor is None else operand(tensor) for tensor in tensors]
    cdef Operand x = operands[X], other
    if x.layout.ndim < 2 or x.code not in (FLOAT, DOUBLE):
        raise TorchValueError("expected a Float or Double batch of at least 2 dimensions")
    job.samples, job.channels, job.is_float = x.layout.size[0], x.layout.size[1], x.code == FLOAT
    job.places = x.count // (job.samples * job.channels)
    job.in_panels = job.places < min(<Py_ssize_t>LARGE_PLANE, <Py_ssize_t>GRAIN * job.samples)
    for k in range(ARRAYS):
        other, job.arrays[k] = operands[k], Array(NULL, 0, 0)
        if other is not None and (other.code != x.code or not describe(job, k, other)):
            raise TorchValueError("expected batches of one size with contiguous planes, and a value for each channel")
    job.grain = (GRAIN - 1) // job.places + 1
    cdef double cost = <double>job.grain * job.samples * job.places * <int>COST
    return run_ranges(run_grains, job, (job.channels - 1) // job.grain + 1, cost)


def can_walk(TensorBase x not None):
    """Whether the kernels take this batch as it lies, and at their full speed."""
    cdef Operand batch = operand(x)
    cdef Py_ssize_t places = batch.count // (batch.layout.size[0] * batch.layout.size[1])
    return has_dense_planes(batch) and (places >= LARGE_PLANE or batch.layout.stride[1] == places)


def forward(TensorBase result not None, TensorBase x not None, weight, bias, TensorBase running_mean not None,
            TensorBase running_var not None, TensorBase saved_mean not None, TensorBase saved_scale not None,
            bint training, double momentum, double eps):
    """In training, `saved_scale` gets the inverse of each channel's standard deviation."""
    cdef Job job
    job.backward, job.training, job.momentum, job.eps = False, training, momentum, eps
    run(&job, (x, result, None, weight, bias, running_mean, running_var, saved_mean, saved_scale, None))


def backward(result, TensorBase x not None, TensorBase gradient not None, weight, weight_gradient, bias_gradient,
             TensorBase mean not None, TensorBase spread not None, bint training, double scale, double eps):
    """`mean` and `spread` are what `forward` saved in training, and else the running mean and variance."""
    cdef Job job
    job.backward, job.training, job.scale, job.eps = True, training, scale, eps
    run(&job, (x, result, gradient, weight, bias_gradient, mean, spread, mean, spread, weight_gradient))
