"""Convolutions of floats in a fraction of the multiplications: a matrix product at each of Winograd's points."""

from libc.string cimport memset

from torchlegacy._kernels.cpu.convolving cimport (
    IMAGE,
    WEIGHT,
    Axis,
    add_partials,
    allocate_partials,
    divide_up,
    even_step,
    most_shares,
    multiply_adds,
    weights_of_share,
)
from torchlegacy._kernels.elements cimport FLOAT, VECTOR_BYTES
from torchlegacy._kernels.storage cimport Block, allocate
from torchlegacy._kernels.threads cimport run_ranges, threads_for


cdef extern from "cpu/winograd.h" nogil:
    enum:
        LONGEST_KERNEL "TL_LONGEST_KERNEL"
        LONGEST_STRIDE "TL_LONGEST_STRIDE"
        MOST_POINTS "TL_MOST_POINTS"

    ctypedef struct Piece "TlPiece":
        int taps, point, first, adds

    ctypedef struct Split "TlSplit":
        int count, points, step, span
        Piece pieces[4]

    ctypedef struct Tiling "TlTiling":
        float* data
        Py_ssize_t height, width, image_step, top, left, down, across
        Split splits[2]

    ctypedef struct Points "TlPoints":
        float* data
        Py_ssize_t point_step, item_step

    void image_to_points "tl_image_to_points"(Points, const Tiling*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void gradient_to_points "tl_gradient_to_points"(
        Points, const Tiling*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void points_to_output "tl_points_to_output"(
        Points, const Tiling*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, const float*)
    void kernels_to_points "tl_kernels_to_points"(
        Points, const Split*, const float*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void add_points_to_kernels "tl_add_points_to_kernels"(
        Points, const Split*, float*, Py_ssize_t, Py_ssize_t, Py_ssize_t, float)

cdef extern from "cpu/winograd_products.h" nogil:
    ctypedef struct PointProduct "TlPointProduct":
        Py_ssize_t rows, width, depth
        const float* left
        const float* right
        float* result
        Py_ssize_t row_step, depth_step, left_next, right_next
        int adds

    void multiply_point "tl_multiply_point"(const PointProduct*)

cdef enum:
    MOST_TILE_POINTS = 128
    LANES = VECTOR_BYTES // 4
    PANEL = 4 * LANES
    # Transformed kernels are kept for the whole pass if there are so many tiles, and they fit these bytes.
    KEEPING_TILES = 256
    KEPT_BYTES = 10 << 20
    # Tiles in a block and input planes in a layer. Kernels that are not kept must stay in the second-level cache.
    BLOCK_TILES = 72
    BLOCK_BYTES = 6 << 20
    KEPT_DEPTH = 128
    FRESH_DEPTH = 64
    # For the weight's gradient: a block's tiles, its input and output planes, and the input planes finished at a time.
    MOST_SUMMED_TILES = 128
    LEAST_SUMMED_TILES = 48
    SUMMED_PLANES = 128
    BAND_PLANES = 36
    # What a transform takes for each point, in multiply-adds.
    TRANSFORM_COST = 10

cdef struct Job:
    Convolution c
    Tiling source, result
    Py_ssize_t inputs, outputs  # as this pass sees them
    bint turned
    Split kernel[2]
    # Alike pieces add their products up before they are transformed, so a result may have fewer points, its "slots".
    Py_ssize_t points, slots
    int slot_of[MOST_TILE_POINTS]
    bint follows[MOST_TILE_POINTS]  # whether an earlier point has the same slot
    Py_ssize_t tiles, tile_block, tile_blocks
    Py_ssize_t depth, layers  # input planes in one product, and the number of such layers
    Py_ssize_t width, strips  # output planes in one item, and the number of such strips
    Py_ssize_t rows, shares
    float* kept
    char* partials


cdef inline Py_ssize_t point_step(Py_ssize_t items, Py_ssize_t width) noexcept nogil:
    """An odd number of cache lines, so that the points fall in different sets."""
    return (divide_up(items * width, 16) | 1) * 16


cdef inline Py_ssize_t points_size(Py_ssize_t points, Py_ssize_t items, Py_ssize_t width) noexcept nogil:
    return points * point_step(items, width)


cdef inline Points points_at(float* data, Py_ssize_t items, Py_ssize_t width) noexcept nogil:
    cdef Points made
    made.data, made.point_step, made.item_step = data, point_step(items, width), width
    return made


cdef inline Points shifted(Points points, Py_ssize_t floats) noexcept nogil:
    points.data += floats
    return points


cdef inline Py_ssize_t whole_vectors(Py_ssize_t planes) noexcept nogil:
    return divide_up(planes, LANES) * LANES


cdef inline float* at_point(Points points, Py_ssize_t point) noexcept nogil:
    return points.data + point * points.point_step


cdef void transform_kernels(const Job* job, float* to, Py_ssize_t group, Py_ssize_t panel,
                            Py_ssize_t layer) noexcept nogil:
    cdef Py_ssize_t first = layer * job.depth, outputs = min(<Py_ssize_t>PANEL, job.outputs - panel * PANEL), vector
    cdef Py_ssize_t taps = job.c.lattice.taps, input_step = taps * job.outputs if job.turned else taps
    cdef Py_ssize_t output_step = taps if job.turned else taps * job.inputs
    cdef float* weight = <float*>job.c.weight + taps * group * job.inputs * job.outputs + first * input_step
    for vector in range(divide_up(outputs, LANES)):
        kernels_to_points(points_at(to + vector * LANES, job.depth, whole_vectors(outputs)), job.kernel,
                          weight + (panel * PANEL + vector * LANES) * output_step, input_step,
                          min(job.depth, job.inputs - first), output_step,
                          min(<Py_ssize_t>LANES, outputs - vector * LANES))


cdef void keep_kernels(void* shared, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t item, panels = divide_up(job.outputs, PANEL)
    for item in range(start, stop):
        transform_kernels(job, job.kept + item * points_size(job.points, job.depth, PANEL),
                          item // (job.layers * panels), item // job.layers % panels, item % job.layers)


cdef void convolve_tiles(void* shared, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    """An item is a block of tiles for a strip of one group's output planes."""
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t layer_size = points_size(job.points, job.tile_block, job.depth)
    cdef Py_ssize_t kernels_size = points_size(job.points, job.depth, PANEL)
    cdef float* images = <float*>scratch
    cdef float* sums = images + job.layers * layer_size
    cdef float* kernels = sums + points_size(job.slots, job.tile_block, PANEL)
    cdef Py_ssize_t item, group, tile, tiles, vector, plane, panel, layer, width, point, first, wanted, held = -1
    cdef Points left, right, result
    cdef PointProduct step
    for item in range(start, stop):
        group, tile = item // (job.strips * job.tile_blocks), item // job.strips % job.tile_blocks * job.tile_block
        tiles, first = min(job.tile_block, job.tiles - tile), item % job.strips * job.width
        if item == start or first == 0:
            for vector in range(divide_up(job.inputs, LANES)):
                plane = vector * LANES
                left = points_at(images + plane // job.depth * layer_size, job.tile_block, job.depth)
                image_to_points(shifted(left, plane % job.depth), &job.source, group * job.inputs + plane,
                                min(<Py_ssize_t>LANES, job.inputs - plane), tile, tiles)
        for panel in range(first // PANEL, divide_up(min(first + job.width, job.outputs), PANEL)):
            width = whole_vectors(min(<Py_ssize_t>PANEL, job.outputs - panel * PANEL))
            result = points_at(sums, job.tile_block, width)
            for layer in range(job.layers):
                wanted = (group * divide_up(job.outputs, PANEL) + panel) * job.layers + layer
                if job.kept:
                    kernels = job.kept + wanted * kernels_size
                elif wanted != held:
                    transform_kernels(job, kernels, group, panel, layer)
                held = wanted
                left = points_at(images + layer * layer_size, job.tile_block, job.depth)
                right = points_at(kernels, job.depth, width)
                for point in range(job.points):
                    step = PointProduct(
                        tiles, width, min(job.depth, job.inputs - layer * job.depth), at_point(left, point),
                        at_point(right, point), at_point(result, job.slot_of[point]), left.item_step, 1,
                        left.point_step, right.point_step, layer > 0 or job.follows[point])
                    multiply_point(&step)
            for vector in range(width // LANES):
                plane = panel * PANEL + vector * LANES
                points_to_output(shifted(result, vector * LANES), &job.result, group * job.outputs + plane,
                                 min(<Py_ssize_t>LANES, job.outputs - plane), tile, tiles, <float*>job.c.bias)


cdef void correlate_block(const Job* job, float* weights, Py_ssize_t group, Py_ssize_t layer, Py_ssize_t strip,
                          Py_ssize_t tile, Py_ssize_t tiles, float* scratch) noexcept nogil:
    """Adds what a block of tiles gives to the kernels between a layer of input planes and a strip of output planes."""
    cdef Py_ssize_t first = layer * job.depth, inputs = min(job.depth, job.inputs - first)
    cdef Py_ssize_t vector, plane, panel, outputs, width, band, rows, point, taps = job.c.lattice.taps
    cdef Points images = points_at(scratch, job.tile_block, job.depth + LANES), gradients, sums
    cdef float* gradients_at = scratch + points_size(job.points, job.tile_block, job.depth + LANES)
    cdef float* sums_at = gradients_at + points_size(job.slots, job.tile_block, PANEL)
    cdef PointProduct step
    for vector in range(divide_up(inputs, LANES)):
        image_to_points(shifted(images, vector * LANES), &job.source, group * job.inputs + first + vector * LANES,
                        min(<Py_ssize_t>LANES, inputs - vector * LANES), tile, tiles)
    for panel in range(strip * job.width // PANEL, divide_up(min((strip + 1) * job.width, job.outputs), PANEL)):
        plane, outputs = group * job.outputs + panel * PANEL, min(<Py_ssize_t>PANEL, job.outputs - panel * PANEL)
        width = whole_vectors(outputs)
        gradients, sums = points_at(gradients_at, job.tile_block, width), points_at(sums_at, job.rows, width)
        for vector in range(width // LANES):
            gradient_to_points(shifted(gradients, vector * LANES), &job.result, plane + vector * LANES,
                               min(<Py_ssize_t>LANES, outputs - vector * LANES), tile, tiles)
        for band in range(divide_up(inputs, job.rows)):
            rows = min(job.rows, inputs - band * job.rows)
            for point in range(job.points):
                step = PointProduct(
                    rows, width, tiles, at_point(images, point) + band * job.rows,
                    at_point(gradients, job.slot_of[point]), at_point(sums, point), 1, images.item_step,
                    images.point_step, gradients.point_step, False)
                multiply_point(&step)
            for vector in range(width // LANES):
                add_points_to_kernels(
                    shifted(sums, vector * LANES), job.kernel,
                    weights + taps * ((plane + vector * LANES) * job.inputs + first + band * job.rows), rows,
                    taps * job.inputs, min(<Py_ssize_t>LANES, outputs - vector * LANES), job.c.scale)


cdef void correlate_tiles(void* shared, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    """An item is a block of one group's kernels, summed over a share of the tiles."""
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t item, share, block, tile, parts = job.layers * job.strips
    for item in range(start, stop):
        share = item // (parts * job.c.groups)
        for block in range(share * job.tile_blocks // job.shares, (share + 1) * job.tile_blocks // job.shares):
            tile = block * job.tile_block
            correlate_block(job, <float*>weights_of_share(&job.c, job.partials, share), item // parts % job.c.groups,
                            item // job.strips % job.layers, item % job.strips, tile,
                            min(job.tile_block, job.tiles - tile), <float*>scratch)


cdef void cut_tiles(Job* job, Py_ssize_t blocks) noexcept:
    job.tile_block = divide_up(job.tiles, blocks)
    job.tile_blocks = divide_up(job.tiles, job.tile_block)


cdef void cut_planes(Job* job, Py_ssize_t inputs, Py_ssize_t outputs) noexcept:
    job.depth = LANES * even_step(divide_up(job.inputs, LANES), inputs // LANES)
    job.width = PANEL * even_step(divide_up(job.outputs, PANEL), divide_up(outputs, PANEL))
    job.layers, job.strips = divide_up(job.inputs, job.depth), divide_up(job.outputs, job.width)


cdef int convolve(Job* job, double work) except -1:
    """No cut across tiles or output planes changes a bit of the result, so these may suit the number of threads."""
    cdef Py_ssize_t groups = job.c.groups, panels = divide_up(job.outputs, PANEL), items, size, strips = 1
    cdef Py_ssize_t threads = threads_for(work), fitting = BLOCK_BYTES // (4 * job.points * job.inputs)
    cdef Py_ssize_t blocks = divide_up(job.tiles, max(min(fitting, <Py_ssize_t>BLOCK_TILES), BLOCK_TILES // 2))
    cdef bint keeps = job.tiles > KEEPING_TILES and 4 * job.points * groups * job.inputs * panels * PANEL <= KEPT_BYTES
    cdef Block kept
    if groups * blocks % threads:
        if not keeps and panels % threads == 0 or blocks * 2 <= threads and panels > 1:
            strips = threads
        else:
            blocks = divide_up(blocks, threads) * threads
    cut_tiles(job, blocks)
    cut_planes(job, KEPT_DEPTH if keeps else FRESH_DEPTH, divide_up(job.outputs, strips))
    job.kept = NULL
    if keeps:
        items, size = groups * panels * job.layers, points_size(job.points, job.depth, PANEL)
        kept = allocate(items * size + 16, 4)
        job.kept = <float*>(kept.data + (-<size_t>kept.data) % 64)
        run_ranges(keep_kernels, job, items, size)
    items = groups * job.tile_blocks * job.strips
    size = job.layers * points_size(job.points, job.tile_block, job.depth)
    size += points_size(job.slots, job.tile_block, PANEL) + points_size(job.points, job.depth, PANEL)
    return run_ranges(convolve_tiles, job, items, work / items, 4 * size)


cdef int correlate(Job* job, double work) except -1:
    cdef Py_ssize_t items, size
    cdef Block partials
    cut_planes(job, SUMMED_PLANES, SUMMED_PLANES)
    job.rows = min(job.depth, <Py_ssize_t>BAND_PLANES)
    items = job.c.groups * job.layers * job.strips
    job.shares = most_shares(&job.c, items, job.tiles // LEAST_SUMMED_TILES)
    cut_tiles(job, job.shares * divide_up(job.tiles, job.shares * MOST_SUMMED_TILES))
    partials = allocate_partials(&job.c, job.shares)
    job.partials = partials.data
    items *= job.shares
    size = points_size(job.points, job.tile_block, job.depth + LANES) + points_size(job.slots, job.tile_block, PANEL)
    size += points_size(job.points, job.rows, PANEL)
    run_ranges(correlate_tiles, job, items, work / items, 4 * size)
    return add_partials(&job.c, job.partials, job.shares)


cdef void add_piece(Split* split, int taps, int first, bint adds) noexcept:
    split.pieces[split.count] = Piece(taps, split.points, first, adds)
    split.count += 1
    split.points += taps + 3


cdef int find_slot(Split* result, int taps, int first) noexcept:
    """The first point of the result's piece that is like this one, which is added if there is none."""
    cdef int index
    cdef bint adds = False
    for index in range(result.count):
        if result.pieces[index].first == first:
            if result.pieces[index].taps == taps:
                return result.pieces[index].point
            adds = True
    add_piece(result, taps, first, adds)
    return result.points - taps - 3


cdef Py_ssize_t split_axis(Job* job, int index, int* slots) noexcept:
    """Splits the kernel along one axis, and gives each point its slot. Returns where the source's first tile starts."""
    cdef Axis* axis = &job.c.lattice.axes[index + 1]
    cdef Split* source = &job.source.splits[index]
    cdef Split* kernel = &job.kernel[index]
    cdef Split* result = &job.result.splits[index]
    cdef int stride = axis.stride, phase, tap, taps, left, slot, point, piece, lowest = LONGEST_KERNEL
    # The transposed convolution writes element x from those of (x + padding - tap) / stride that are whole.
    cdef int lag = (-axis.start % stride + stride) % stride if job.turned else 0
    source.count = source.points = source.span = kernel.count = kernel.points = result.count = result.points = 0
    source.step, kernel.step, result.step = stride, stride, 1
    if job.turned:
        source.step, kernel.step, result.step = 1, -stride, stride
    kernel.span, result.span = axis.kernel, 4 * result.step
    for phase in range(stride):
        tap = (phase + lag) % stride
        left = divide_up(axis.kernel - tap, stride)
        while left:
            taps = even_step(left, 3)
            slot = find_slot(result, taps, phase if job.turned else 0)
            for point in range(taps + 3):
                slots[source.points + point] = slot + point
            if job.turned:
                add_piece(kernel, taps, tap + (taps - 1) * stride, False)
                add_piece(source, taps, (phase + lag - tap) // stride - (taps - 1), False)
            else:
                add_piece(kernel, taps, tap, False)
                add_piece(source, taps, tap, False)
            lowest = min(lowest, source.pieces[source.count - 1].first)
            tap, left = tap + taps * stride, left - taps
    for piece in range(source.count):
        source.pieces[piece].first -= lowest
        source.span = max(source.span, source.pieces[piece].first + (source.pieces[piece].taps + 2) * source.step + 1)
    return lowest + ((-axis.start - lag) // stride if job.turned else axis.start)


cdef bint plan(Job* job) noexcept:
    cdef Convolution* c = &job.c
    cdef Axis* axes = c.lattice.axes
    cdef int slots[2][MOST_POINTS]
    cdef bint used[MOST_TILE_POINTS]
    cdef int index, point, across
    cdef Tiling* image = &job.result if job.turned else &job.source
    cdef Tiling* output = &job.source if job.turned else &job.result
    if c.code != FLOAT or axes[0].size * axes[0].places * axes[0].kernel != 1 or axes[0].start:
        return False
    for index in range(1, 3):
        if (axes[index].dilation != 1 or axes[index].stride > LONGEST_STRIDE
                or not axes[index].stride <= axes[index].kernel <= LONGEST_KERNEL):
            return False
    job.inputs, job.outputs = (c.outputs, c.inputs) if job.turned else (c.inputs, c.outputs)
    image.data, image.height, image.width = <float*>c.image, axes[1].size, axes[2].size
    output.data, output.height, output.width = <float*>c.output, axes[1].places, axes[2].places
    image.image_step, output.image_step = c.groups * c.inputs * c.pixels, c.groups * c.outputs * c.places
    job.source.top, job.source.left = split_axis(job, 0, slots[0]), split_axis(job, 1, slots[1])
    job.result.top = job.result.left = 0
    job.source.down = job.result.down = divide_up(job.result.height, job.result.splits[0].span)
    job.source.across = job.result.across = divide_up(job.result.width, job.result.splits[1].span)
    job.tiles, across = c.batch * job.result.down * job.result.across, job.kernel[1].points
    job.points, job.slots = job.kernel[0].points * across, job.result.splits[0].points * job.result.splits[1].points
    if job.points > MOST_TILE_POINTS:
        return False
    memset(used, 0, sizeof(used))
    for point in range(job.points):
        index = slots[0][point // across] * job.result.splits[1].points + slots[1][point % across]
        job.slot_of[point], job.follows[point], used[index] = index, used[index], True
    return True


cdef bint pays(const Job* job) noexcept:
    """Counts in vector multiply-adds: the products, the transforms of the tiles, and those of the kernels."""
    cdef double inputs = divide_up(job.inputs, LANES), outputs = divide_up(job.outputs, LANES)
    cdef double kernels = job.points * job.inputs * outputs
    cdef double tile = kernels + TRANSFORM_COST * (job.points * inputs + job.slots * outputs)
    cdef double plain = <double>job.inputs * job.outputs * job.c.lattice.taps / LANES
    # Any method must fetch the weights, which counts when there are few places.
    return job.tiles * tile + TRANSFORM_COST * kernels < plain * (job.c.batch * job.c.places + 12)


cdef int convolve_by_winograd(Convolution* c, Pass which) except -1:
    cdef Job job
    job.c, job.turned = c[0], which == IMAGE
    if not (plan(&job) and pays(&job)):
        return 0
    if which == WEIGHT:
        correlate(&job, multiply_adds(c) / 16)
    else:
        convolve(&job, multiply_adds(c) / 16)
    return 1
