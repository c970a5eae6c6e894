// Slices cut into parts, each of which goes to a team: one thread or one warp. See `Cut` in kernels/slices.py.
#pragma once

#include "threads.cuh"

struct Part {
    Index slice, number, begin, end;
};

// Calls `work` for each part, on every member of its team.
template <typename T, typename Work> INLINE void each_part(const Slices<T>& x, Index part_length, int team, Work work) {
    const Index parts = (x.length + part_length - 1) / part_length;
    EACH(item, thread_number() / team, x.count * parts, thread_count() / team) {
        // Lone threads read neighbouring slices, so that together they read neighbouring elements.
        const Index slice = team == 1 ? item % x.count : item / parts;
        const Index number = team == 1 ? item / x.count : item % parts, begin = number * part_length;
        work(Part{slice, number, begin, begin + part_length < x.length ? begin + part_length : x.length});
    }
}
