// The steps around a sort. Slices become rows of integer keys, so that one ascending sort serves every type and both
// directions. Its result is `origins`: for each slice, the places of its elements in their sorted order.
#include "numbers.cuh"
#include "threads.cuh"

// The two zeros have one key, and NaN has the greatest.
template <typename T> INLINE Long key_of(T x) {
    if constexpr (floating<T>) {
        const Long magnitude = __double_as_longlong(double(x)) & HIGHEST_LONG;
        return x != x ? HIGHEST_LONG : x < 0 ? -magnitude : magnitude;
    } else return x;
}

template <typename T>
__global__ void make_keys(Long* keys, Slices<const T> x, bool descending) {
    EACH_THREAD(i, x.count * x.length) {
        const Long key = key_of(x.at(x.start(i / x.length), i % x.length));
        keys[i] = descending ? ~key : key;
    }
}

// A stable sort of short rows: each key counts those that come before it.
__global__ void order_by_counting(Long* origins, const Long* keys, Index count, int length) {
    EACH_THREAD(i, count) {
        const int place = i % length;
        const Long key = keys[i], *row = keys + (i - place);
        int rank = 0;
#pragma unroll 8
        for (int other = 0; other < length; other++) rank += other < place ? row[other] <= key : row[other] < key;
        origins[i - place + rank] = place;
    }
}

template <typename T>
__global__ void fetch_sorted(Slices<T> values, Slices<Long> indices, Slices<const T> x, Array<const Long, 2> origins,
                             Index base) {
    EACH_THREAD(item, values.count * values.length) {
        const Index slice = item / values.length, rank = item % values.length, origin = origins(slice, rank);
        values.at(values.start(slice), rank) = x.at(x.start(slice), origin);
        indices.at(indices.start(slice), rank) = origin + base;
    }
}

// For each element in sorted order, how many equal ones come before it. NaN equals nothing.
template <typename T>
__global__ void count_repeats(Long* repeats, Slices<const T> x, const Long* origins) {
    EACH_THREAD(item, x.count * x.length) {
        const Index rank = item % x.length;
        const Long* row = origins + (item - rank);
        const T* elements = x.start(item / x.length);
        const T value = x.at(elements, row[rank]);
        Index low = 0, high = rank;
        while (low < high) {
            const Index middle = low + (high - low) / 2;
            if (x.at(elements, row[middle]) == value) high = middle;
            else low = middle + 1;
        }
        repeats[item] = rank - low;
    }
}
