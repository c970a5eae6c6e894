"""3x3 convolutions of floats in a quarter of the multiplications: a matrix product at each of Winograd's 36 points."""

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
from torchlegacy._kernels.cpu.gemm cimport Matrix, Product, gemm, gemm_scratch, matrix, product
from torchlegacy._kernels.elements cimport FLOAT, VECTOR_BYTES
from torchlegacy._kernels.storage cimport Block, allocate
from torchlegacy._kernels.threads cimport run_ranges, threads_for


cdef extern from "cpu/winograd.h" nogil:
    ctypedef struct Tiling "TlTiling":
        float* data
        Py_ssize_t height, width, image_step, top, left, down, across

    ctypedef struct Points "TlPoints":
        float* data
        Py_ssize_t point_step, item_step

    void image_to_points "tl_image_to_points"(Points, const Tiling*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void gradient_to_points "tl_gradient_to_points"(
        Points, const Tiling*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t)
    void points_to_output "tl_points_to_output"(
        Points, const Tiling*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, const float*)
    void kernels_to_points "tl_kernels_to_points"(
        Points, const float*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, bint)
    void add_points_to_kernels "tl_add_points_to_kernels"(Points, float*, Py_ssize_t, Py_ssize_t, Py_ssize_t, float)

cdef enum:
    POINTS = 36
    LANES = VECTOR_BYTES // 4
    PANEL = 4 * LANES
    # Transformed kernels are kept for the whole pass if there are so many tiles, and they take no more memory than this.
    KEEPING_TILES = 256
    KEPT_BYTES = 10 << 20
    # Tiles in a block and input planes in a layer. Kernels that are not kept must stay in the second-level cache.
    BLOCK_TILES = 72
    KEPT_DEPTH = 128
    FRESH_DEPTH = 64
    # For the weight's gradient: a block's tiles, its input and output planes, and the input planes finished at a time.
    MOST_SUMMED_TILES = 128
    LEAST_SUMMED_TILES = 48
    SUMMED_PLANES = 128
    BAND_PLANES = 48

cdef struct Job:
    Convolution c
    Tiling source, result
    Py_ssize_t inputs, outputs  # as this pass sees them
    bint turned
    Py_ssize_t tiles, tile_block, tile_blocks
    Py_ssize_t depth, layers  # input planes in one product, and the number of such layers
    Py_ssize_t width, strips  # output planes in one item, and the number of such strips
    Py_ssize_t rows, shares
    float* kept
    char* partials


cdef inline Py_ssize_t point_step(Py_ssize_t items, Py_ssize_t width) noexcept nogil:
    """An odd number of cache lines, so that the 36 points fall in different sets."""
    return (divide_up(items * width, 16) | 1) * 16


cdef inline Py_ssize_t points_size(Py_ssize_t items, Py_ssize_t width) noexcept nogil:
    return POINTS * point_step(items, width)


cdef inline Points points_at(float* data, Py_ssize_t items, Py_ssize_t width) noexcept nogil:
    cdef Points made
    made.data, made.point_step, made.item_step = data, point_step(items, width), width
    return made


cdef inline Points shifted(Points points, Py_ssize_t floats) noexcept nogil:
    points.data += floats
    return points


cdef inline Py_ssize_t whole_vectors(Py_ssize_t planes) noexcept nogil:
    return divide_up(planes, LANES) * LANES


cdef inline Matrix at_point(Points points, Py_ssize_t point) noexcept nogil:
    return matrix(points.data + point * points.point_step, points.item_step, 1)


cdef void transform_kernels(const Job* job, float* to, Py_ssize_t group, Py_ssize_t panel,
                            Py_ssize_t layer) noexcept nogil:
    cdef Py_ssize_t first = layer * job.depth, outputs = min(<Py_ssize_t>PANEL, job.outputs - panel * PANEL), vector
    cdef Py_ssize_t input_step = 9 * job.outputs if job.turned else 9, output_step = 9 if job.turned else 9 * job.inputs
    cdef float* weight = <float*>job.c.weight + 9 * group * job.inputs * job.outputs + first * input_step
    for vector in range(divide_up(outputs, LANES)):
        kernels_to_points(points_at(to + vector * LANES, job.depth, whole_vectors(outputs)),
                          weight + (panel * PANEL + vector * LANES) * output_step, input_step,
                          min(job.depth, job.inputs - first), output_step,
                          min(<Py_ssize_t>LANES, outputs - vector * LANES), job.turned)


cdef void keep_kernels(void* shared, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t item, panels = divide_up(job.outputs, PANEL)
    for item in range(start, stop):
        transform_kernels(job, job.kept + item * points_size(job.depth, PANEL), item // (job.layers * panels),
                          item // job.layers % panels, item % job.layers)


cdef void convolve_tiles(void* shared, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    """An item is a block of tiles for a strip of one group's output planes."""
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t layer_size = points_size(job.tile_block, job.depth), kernels_size = points_size(job.depth, PANEL)
    cdef float* images = <float*>scratch
    cdef float* sums = images + job.layers * layer_size
    cdef float* kernels = sums + points_size(job.tile_block, PANEL)
    cdef char* gemm_space = <char*>(kernels + kernels_size)
    cdef Py_ssize_t item, group, tile, tiles, vector, plane, panel, layer, width, point, first, wanted, held = -1
    cdef Points left, right, result
    cdef Product step
    for item in range(start, stop):
        group, tile = item // (job.strips * job.tile_blocks), item // job.strips % job.tile_blocks * job.tile_block
        tiles, first = min(job.tile_block, job.tiles - tile), item % job.strips * job.width
        if item == start or first == 0:
            for vector in range(divide_up(job.inputs, LANES)):
                plane = vector * LANES
                left = points_at(images + plane // job.depth * layer_size + plane % job.depth, job.tile_block, job.depth)
                image_to_points(left, &job.source, group * job.inputs + plane,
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
                for point in range(POINTS):
                    step = product(FLOAT, tiles, width, min(job.depth, job.inputs - layer * job.depth), 1,
                                   at_point(left, point), at_point(right, point), layer > 0, at_point(result, point))
                    gemm(&step, gemm_space)
            for vector in range(width // LANES):
                plane = panel * PANEL + vector * LANES
                points_to_output(shifted(result, vector * LANES), &job.result, group * job.outputs + plane,
                                 min(<Py_ssize_t>LANES, job.outputs - plane), tile, tiles, <float*>job.c.bias)


cdef void correlate_block(const Job* job, float* weights, Py_ssize_t group, Py_ssize_t layer, Py_ssize_t strip,
                          Py_ssize_t tile, Py_ssize_t tiles, float* scratch) noexcept nogil:
    """Adds what a block of tiles gives to the kernels between a layer of input planes and a strip of output planes."""
    cdef Py_ssize_t first = layer * job.depth, inputs = min(job.depth, job.inputs - first)
    cdef Py_ssize_t vector, plane, panel, outputs, width, band, rows, point
    cdef Points images = points_at(scratch, job.tile_block, job.depth + LANES), gradients, sums
    cdef float* gradients_at = scratch + points_size(job.tile_block, job.depth + LANES)
    cdef float* sums_at = gradients_at + points_size(job.tile_block, PANEL)
    cdef Product step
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
            for point in range(POINTS):
                step = product(FLOAT, rows, width, tiles, 1,
                               matrix(at_point(shifted(images, band * job.rows), point).data, 1, images.item_step),
                               at_point(gradients, point), 0, at_point(sums, point))
                gemm(&step, <char*>(sums_at + points_size(job.rows, PANEL)))
            for vector in range(width // LANES):
                add_points_to_kernels(shifted(sums, vector * LANES),
                                      weights + 9 * ((plane + vector * LANES) * job.inputs + first + band * job.rows),
                                      rows, 9 * job.inputs, min(<Py_ssize_t>LANES, outputs - vector * LANES),
                                      job.c.scale)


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
    cdef Py_ssize_t threads = threads_for(work), blocks = divide_up(job.tiles, BLOCK_TILES)
    cdef bint keeps = job.tiles > KEEPING_TILES and 4 * POINTS * groups * job.inputs * panels * PANEL <= KEPT_BYTES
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
        items, size = groups * panels * job.layers, points_size(job.depth, PANEL)
        kept = allocate(items * size + 16, 4)
        job.kept = <float*>(kept.data + (-<size_t>kept.data) % 64)
        run_ranges(keep_kernels, job, items, size)
    items = groups * job.tile_blocks * job.strips
    size = job.layers * points_size(job.tile_block, job.depth) + points_size(job.tile_block, PANEL)
    size += points_size(job.depth, PANEL)
    return run_ranges(convolve_tiles, job, items, work / items, 4 * size + gemm_scratch(FLOAT, PANEL, job.depth))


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
    size = points_size(job.tile_block, job.depth + LANES) + points_size(job.tile_block, PANEL)
    size += points_size(job.rows, PANEL)
    run_ranges(correlate_tiles, job, items, work / items, 4 * size + gemm_scratch(FLOAT, PANEL, job.tile_block))
    return add_partials(&job.c, job.partials, job.shares)


cdef bint winograd_pays(const Convolution* c) noexcept:
    cdef const Axis* axes = &c.lattice.axes[0]
    cdef int index
    if c.code != FLOAT or axes[0].size != 1 or axes[0].places != 1 or axes[0].start or c.lattice.taps != 9:
        return False
    for index in range(1, 3):
        if axes[index].kernel != 3 or axes[index].stride != 1 or axes[index].dilation != 1:
            return False
    # In vector multiply-adds: the products, the transforms of the tiles, and those of the kernels.
    cdef double tiles = <double>c.batch * divide_up(axes[1].places, 4) * divide_up(axes[2].places, 4)
    cdef double inputs = divide_up(c.inputs, LANES), outputs = divide_up(c.outputs, LANES)
    cdef double kernels = LANES * inputs * outputs
    return c.groups * (tiles * (POINTS * kernels + 300 * (inputs + outputs)) + 250 * kernels) * LANES < multiply_adds(c)


cdef int convolve_by_winograd(Convolution* c, Pass which) except -1:
    cdef Job job
    cdef Axis* rows = &c.lattice.axes[1]
    cdef Axis* columns = &c.lattice.axes[2]
    job.c, job.inputs, job.outputs, job.turned = c[0], c.inputs, c.outputs, which == IMAGE
    job.source = Tiling(<float*>c.image, rows.size, columns.size, c.groups * c.inputs * c.pixels, rows.start,
                        columns.start, 0, 0)
    job.result = Tiling(<float*>c.output, rows.places, columns.places, c.groups * c.outputs * c.places, 0, 0, 0, 0)
    if job.turned:
        job.source, job.result, job.inputs, job.outputs = job.result, job.source, c.outputs, c.inputs
        job.source.top, job.source.left, job.result.top, job.result.left = -2 - rows.start, -2 - columns.start, 0, 0
    job.source.down = job.result.down = divide_up(job.result.height, 4)
    job.source.across = job.result.across = divide_up(job.result.width, 4)
    job.tiles = c.batch * job.result.down * job.result.across
    return correlate(&job, multiply_adds(c) / 16) if which == WEIGHT else convolve(&job, multiply_adds(c) / 16)
