/* What Cython cannot spell: bit casts, checked arithmetic and the fused multiply-add. */
#ifndef TORCHLEGACY_ELEMENTS_H
#define TORCHLEGACY_ELEMENTS_H

#include <stdint.h>
#include <string.h>

#define TL_BIT_CAST(name, to, from) \
    static inline to name(from value) { to result; memcpy(&result, &value, sizeof result); return result; }

TL_BIT_CAST(tl_float_bits, uint32_t, float)
TL_BIT_CAST(tl_bits_float, float, uint32_t)
TL_BIT_CAST(tl_double_bits, uint64_t, double)
TL_BIT_CAST(tl_bits_double, double, uint64_t)

/* Without the instruction, libm would emulate one rounding at a hundred times the cost. */
#if defined(__FMA__) || defined(__aarch64__)
#define tl_muladd_float __builtin_fmaf
#define tl_muladd_double __builtin_fma
#else
static inline float tl_muladd_float(float a, float b, float c) { return a * b + c; }
static inline double tl_muladd_double(double a, double b, double c) { return a * b + c; }
#endif

/* The bytes in a vector register of the instruction set being compiled for. */
#if defined(__AVX512F__)
#define TL_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define TL_VECTOR_BYTES 32
#else
#define TL_VECTOR_BYTES 16
#endif

#endif
