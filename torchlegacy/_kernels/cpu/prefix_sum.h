/* Running sums of floats, kept in double. Four at a time, the chain of dependent additions is a quarter as long. */
#ifndef TORCHLEGACY_PREFIX_SUM_H
#define TORCHLEGACY_PREFIX_SUM_H

#include <stddef.h>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

static inline void tl_prefix_sum(float* out, const float* x, ptrdiff_t n) {
    double total = 0;
    ptrdiff_t i = 0;
#if defined(__AVX2__)
    __m256d carried = _mm256_setzero_pd();
    for (; i + 4 <= n; i += 4) {
        __m256d sums = _mm256_cvtps_pd(_mm_loadu_ps(x + i));
        sums = _mm256_add_pd(sums, _mm256_unpacklo_pd(_mm256_setzero_pd(), sums));
        sums = _mm256_add_pd(sums, _mm256_blend_pd(_mm256_setzero_pd(), _mm256_permute4x64_pd(sums, 0x55), 0xc));
        _mm_storeu_ps(out + i, _mm256_cvtpd_ps(_mm256_add_pd(carried, sums)));
        carried = _mm256_add_pd(carried, _mm256_permute4x64_pd(sums, 0xff));
    }
    total = _mm256_cvtsd_f64(carried);
#endif
    for (; i < n; i++) out[i] = (float)(total += x[i]);
}

#endif
