// Cross products of slices of three elements.
#include "threads.cuh"

template <typename T>
__global__ void cross(Slices<T> result, Slices<const T> left, Slices<const T> right) {
    EACH_THREAD(slice, result.count) {
        const T *x = left.start(slice), *y = right.start(slice);
        const T x0 = left.at(x, 0), x1 = left.at(x, 1), x2 = left.at(x, 2);
        const T y0 = right.at(y, 0), y1 = right.at(y, 1), y2 = right.at(y, 2);
        T* product = result.start(slice);
        result.at(product, 0) = T(x1 * y2 - x2 * y1);
        result.at(product, 1) = T(x2 * y0 - x0 * y2);
        result.at(product, 2) = T(x0 * y1 - x1 * y0);
    }
}
