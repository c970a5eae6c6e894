// What a convolution needs around its matrix products, and direct passes for small groups.
// A pixel is a position in the image, a place is one in the output, and a tap is one in the kernel.
#include "numbers.cuh"
#include "threads.cuh"

// A thread does the same for so many planes or images, which share its divisions and its tests of the edges.
constexpr int RUN = 8;  // as in torchlegacy/_cuda/kernels/convolution.py
#define EACH_OF_RUN(k, count) _Pragma("unroll") for (int k = 0; k < RUN; k++) if (k < (count))
#define EACH_TAP(i, axis) EACH(i, 0, axis[TAPS], 1)

enum Field { SIZE, PLACES, TAPS, STRIDE, PADDING, DILATION };
using Axis = List<Index, 6>;
using Axes = List<Axis, 3>;

INLINE Index volume(const Axes& axes, Field field) { return axes[0][field] * axes[1][field] * axes[2][field]; }
INLINE Index runs_of(Index count) { return (count + RUN - 1) / RUN; }
INLINE int run_length(Index left) { return left < RUN ? int(left) : RUN; }

// Returns the remainder, and leaves the quotient.
INLINE Index peel(Index& number, Index size) {
    const Index whole = number;
    number /= size;
    return whole - number * size;
}

// These two give -1 where the tap meets nothing.
INLINE Index pixel_at(const Axis& axis, Index place, Index tap) {
    const Index pixel = place * axis[STRIDE] - axis[PADDING] + tap * axis[DILATION];
    return pixel >= 0 && pixel < axis[SIZE] ? pixel : -1;
}

INLINE Index place_at(const Axis& axis, Index pixel, Index tap) {
    const Index start = pixel + axis[PADDING] - tap * axis[DILATION], stride = axis[STRIDE];
    const Index place = stride <= 2 ? start >> (stride - 1) : start / stride;
    return start >= 0 && place * stride == start && place < axis[PLACES] ? place : -1;
}

// Calls visit(tap, pixel) for each tap of a place, or with BACK, visit(tap, place) for each tap of a pixel.
template <bool BACK, typename Visit> INLINE void each_tap(const Axes& axes, Index position, Visit visit) {
    constexpr Field FROM = BACK ? SIZE : PLACES, TO = BACK ? PLACES : SIZE;
    const auto meet = [](const Axis& axis, Index at, Index tap) {
        return BACK ? place_at(axis, at, tap) : pixel_at(axis, at, tap);
    };
    const Index column = peel(position, axes[2][FROM]), row = peel(position, axes[1][FROM]);
    Index tap = 0;
    EACH_TAP(i, axes[0]) {
        const Index z = meet(axes[0], position, i);
        EACH_TAP(j, axes[1]) {
            const Index y = meet(axes[1], row, j), line = (z * axes[1][TO] + y) * axes[2][TO];
            EACH_TAP(k, axes[2]) {
                const Index x = meet(axes[2], column, k);
                visit(tap++, (z | y | x) < 0 ? -1 : line + x);
            }
        }
    }
}

// The patches are bundles x planes x taps x images x places, for the places from `first` on.
template <typename T>
__global__ void unfold_patches(Array<T, 5> patches, const T* image, Index first, List<List<Index, 6>, 3> axes) {
    const Index planes = patches.size[1], images = patches.size[3], places = patches.size[4];
    const Index pixels = volume(axes, SIZE);
    EACH_THREAD(item, patches.size[0] * runs_of(planes) * images * places) {
        Index bundle = item;
        const Index place = peel(bundle, places), member = peel(bundle, images);
        const Index plane = peel(bundle, runs_of(planes)) * RUN;
        const int n = run_length(planes - plane);
        const T* from = image + ((bundle * images + member) * planes + plane) * pixels;
        T* to = &patches(bundle, plane, 0, member, place);
        each_tap<false>(axes, first + place, [&](Index tap, Index pixel) {
            T values[RUN] = {};
            if (pixel >= 0) EACH_OF_RUN(k, n) values[k] = from[k * pixels + pixel];
            EACH_OF_RUN(k, n) to[k * patches.stride[1] + tap * patches.stride[2]] = values[k];
        });
    }
}

// Each pixel gathers its terms. The first places start from the bias, and later ones add to the image.
template <typename T>
__global__ void fold_patches(T* image, Array<const T, 5> patches, const T* bias, Index first,
                             List<List<Index, 6>, 3> axes) {
    const Index planes = patches.size[1], images = patches.size[3], pixels = volume(axes, SIZE);
    EACH_THREAD(item, patches.size[0] * runs_of(planes) * images * pixels) {
        Index bundle = item;
        const Index pixel = peel(bundle, pixels), member = peel(bundle, images);
        const Index plane = peel(bundle, runs_of(planes)) * RUN;
        const int n = run_length(planes - plane);
        const T* from = &patches(bundle, plane, 0, member, 0);
        T* to = image + ((bundle * images + member) * planes + plane) * pixels + pixel;
        T sums[RUN] = {};
        bool met = false;
        each_tap<true>(axes, pixel, [&](Index tap, Index place) {
            if (place < first || place >= first + patches.size[4]) return;
            met = true;
            EACH_OF_RUN(k, n) sums[k] += from[k * patches.stride[1] + tap * patches.stride[2] + place - first];
        });
        if (first == 0) {
            EACH_OF_RUN(k, n) to[k * pixels] = bias ? sums[k] + bias[plane + k] : sums[k];
        } else if (met) {
            EACH_OF_RUN(k, n) to[k * pixels] += sums[k];
        }
    }
}

// The output from the image, or with BACK the image from the output. Both are batch x groups x planes x positions.
template <typename T, bool BACK>
__global__ void convolve_directly(Array<T, 4> result, Array<const T, 4> x, const T* weight, const T* bias,
                                  List<List<Index, 6>, 3> axes) {
    const Index groups = result.size[1], made = result.size[2], taken = x.size[2], taps = volume(axes, TAPS);
    EACH_THREAD(item, runs_of(result.size[0]) * groups * made * result.size[3]) {
        Index rest = item;
        const Index position = peel(rest, result.size[3]), plane = peel(rest, made), group = peel(rest, groups);
        const Index first = rest * RUN;
        const int n = run_length(result.size[0] - first);
        const T* weights = weight + (group * made * taken + (BACK ? plane : plane * taken)) * taps;
        T sums[RUN] = {};
        each_tap<BACK>(axes, position, [&](Index tap, Index other) {
            if (other < 0) return;
            EACH(source, 0, taken, 1) {
                const T factor = weights[(BACK ? source * made : source) * taps + tap];
                const T* from = &x(first, group, source, other);
                EACH_OF_RUN(k, n) sums[k] = fma(factor, from[k * x.stride[0]], sums[k]);
            }
        });
        const T offset = bias ? bias[group * made + plane] : 0;
        EACH_OF_RUN(k, n) result(first + k, group, plane, position) = sums[k] + offset;
    }
}

// A warp for each weight and part. The parts take turns at WARP places of a run of images.
template <typename T>
__global__ void weight_parts(Array<double, 2> parts, Array<const T, 4> image, Array<const T, 4> output,
                             List<List<Index, 6>, 3> axes) {
    const Index places = output.size[3];
    EACH_WARP(item, parts.size[0] * parts.size[1]) {
        Index part = item;
        const Index weight = peel(part, parts.size[1]);
        Index group = weight;
        const Index dx = peel(group, axes[2][TAPS]), dy = peel(group, axes[1][TAPS]);
        const Index dz = peel(group, axes[0][TAPS]), source = peel(group, image.size[2]);
        const Index plane = peel(group, output.size[2]);
        double total = 0;
        EACH(term, part * WARP + lane(), runs_of(image.size[0]) * places, parts.size[0] * WARP) {
            Index run = term;
            const Index place = peel(run, places);
            Index layer = place;
            const Index x = pixel_at(axes[2], peel(layer, axes[2][PLACES]), dx);
            const Index y = pixel_at(axes[1], peel(layer, axes[1][PLACES]), dy), z = pixel_at(axes[0], layer, dz);
            if ((z | y | x) < 0) continue;
            const T* pixels = &image(run * RUN, group, source, (z * axes[1][SIZE] + y) * axes[2][SIZE] + x);
            const T* gradients = &output(run * RUN, group, plane, place);
            const int n = run_length(image.size[0] - run * RUN);
            T sum = 0;
            EACH_OF_RUN(k, n) sum = fma(pixels[k * image.stride[0]], gradients[k * output.stride[0]], sum);
            total += sum;
        }
        total = warp_reduce(total, Sum());
        if (lane() == 0) parts(part, weight) = total;
    }
}

template <typename T, typename Part> __global__ void add_parts(T* result, Array<const Part, 2> parts, double scale) {
    EACH_THREAD(i, parts.size[1]) {
        double total = 0;
        for (Index part = 0; part < parts.size[0]; part++) total += parts(part, i);
        result[i] = T(result[i] + scale * total);
    }
}
