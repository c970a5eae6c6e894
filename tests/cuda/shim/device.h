// What CUDA gives a kernel, for a host compiler. runtime.cpp runs the threads.
#include <math.h>
#include <string.h>

#define __global__ static
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __restrict__

struct Position {
    unsigned x;
};
extern Position threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
// Waits for the whole warp, and gives each lane's word.
const int* shim_exchange(int word);

inline void __syncwarp() { shim_exchange(0); }
inline int __shfl_sync(unsigned, int word, int lane) { return shim_exchange(word)[lane % 32]; }
inline int __shfl_xor_sync(unsigned, int word, int bits) { return shim_exchange(word)[threadIdx.x % 32 ^ bits]; }

inline int __shfl_up_sync(unsigned, int word, unsigned distance) {
    const unsigned lane = threadIdx.x % 32;
    return shim_exchange(word)[lane < distance ? lane : lane - distance];
}

inline unsigned __ballot_sync(unsigned, int vote) {
    const int* votes = shim_exchange(vote != 0);
    unsigned all = 0;
    for (int lane = 0; lane < 32; lane++) all |= unsigned(votes[lane]) << lane;
    return all;
}

// Only the integer types that CUDA has them for. Floating atomics would make results differ between runs.
#define SHIM_ATOMIC(name, T, stored)         \
    inline T name(T* address, T value) {     \
        const T old = *address;              \
        *address = stored;                   \
        return old;                          \
    }
#define SHIM_EXTREMA(T) \
    SHIM_ATOMIC(atomicMin, T, old < value ? old : value) SHIM_ATOMIC(atomicMax, T, old > value ? old : value)
SHIM_ATOMIC(atomicAdd, int, old + value)
SHIM_ATOMIC(atomicAdd, unsigned, old + value)
SHIM_ATOMIC(atomicAdd, unsigned long long, old + value)
SHIM_EXTREMA(int)
SHIM_EXTREMA(unsigned)
SHIM_EXTREMA(long long)
SHIM_EXTREMA(unsigned long long)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

template <typename T> inline void sincospi(T x, T* sine, T* cosine) {
    *sine = sinl(M_PIl * x);
    *cosine = cosl(M_PIl * x);
}
inline void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }

// By bisection, since the C library has none.
inline double erfinv(double x) {
    if (!(fabs(x) < 1)) return fabs(x) == 1 ? x * INFINITY : NAN;
    double low = 0, high = fabs(x) < 0.5 ? fabs(x) : 6;
    for (int step = 0; step < 64; step++) {
        const double middle = (low + high) / 2;
        ((fabs(x) < 0.5 ? erf(middle) < fabs(x) : erfc(middle) > 1 - fabs(x)) ? low : high) = middle;
    }
    return copysign(high, x);
}

// A kernel as runtime.cpp calls it: on the bytes of its parameters, whose sizes must be these.
struct ShimKernel {
    void (*run)(void** parameters);
    int count, sizes[32];
};

template <int... AT> struct ShimPlaces {};
template <int N, int... AT> struct ShimCount : ShimCount<N - 1, N - 1, AT...> {};
template <int... AT> struct ShimCount<0, AT...> : ShimPlaces<AT...> {};

template <auto KERNEL, typename... P, int... AT> constexpr ShimKernel shim_wrap(void (*)(P...), ShimPlaces<AT...>) {
    return {[](void** parameters) { KERNEL(*static_cast<P*>(parameters[AT])...); }, sizeof...(P), {sizeof(P)...}};
}

template <auto KERNEL, typename... P> constexpr ShimKernel shim_kernel(void (*kernel)(P...)) {
    return shim_wrap<KERNEL>(kernel, ShimCount<sizeof...(P)>());
}
