/* Lists where a run of bytes is not zero, without a branch that depends on them. */
#ifndef TORCHLEGACY_MARKS_H
#define TORCHLEGACY_MARKS_H

#include <stdint.h>
#if defined(__AVX512BW__) && defined(__AVX512VL__)
#include <immintrin.h>
#endif

/* `found` has room for n positions. Returns how many there are. */
static inline int tl_list_marks(const uint8_t *marks, int n, int32_t *found)
{
    int at = 0, count = 0;
#if defined(__AVX512BW__) && defined(__AVX512VL__)
    __m512i positions = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (; at + 16 <= n; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(marks + at));
        __mmask16 marked = _mm_test_epi8_mask(bytes, bytes);
        /* Compressing straight to memory is far slower on AMD's processors. */
        _mm512_storeu_si512(found + count, _mm512_mask_compress_epi32(positions, marked, positions));
        count += __builtin_popcount(marked);
        positions = _mm512_add_epi32(positions, _mm512_set1_epi32(16));
    }
#endif
    for (; at < n; at++) {
        found[count] = at;
        count += marks[at] != 0;
    }
    return count;
}

#endif
