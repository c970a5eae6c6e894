// Groups of equal indices in a sorted list. One thread serves a group, so repeated indices act in their order.
#pragma once

#include "tensors.cuh"

// Where the group that starts at `first` ends, or `first` if none starts there.
INLINE Index end_of_group(const Long* sorted, Index count, Index first) {
    const Long index = sorted[first];
    if (first > 0 && sorted[first - 1] == index) return first;
    Index low = first + 1, high = low < count && sorted[low] == index ? count : low;
    while (low < high) {
        const Index middle = low + (high - low) / 2;
        if (sorted[middle] == index) low = middle + 1;
        else high = middle;
    }
    return low;
}
