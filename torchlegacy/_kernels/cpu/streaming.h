/* Stores that go round the caches. An ordinary store first reads the line that it is about to overwrite. */
#ifndef TORCHLEGACY_STREAMING_H
#define TORCHLEGACY_STREAMING_H

#include <stddef.h>
#include <string.h>

#define TL_STREAM_ALIGNMENT 16

#if defined(__SSE2__)
#include <emmintrin.h>

#define TL_CAN_STREAM 1

static inline void tl_stream(char* to, const char* from, ptrdiff_t bytes) {
    ptrdiff_t i = 0;
    for (; i + 16 <= bytes; i += 16) _mm_stream_si128((__m128i*)(to + i), _mm_loadu_si128((const __m128i*)(from + i)));
    if (i < bytes) memcpy(to + i, from + i, bytes - i);
}

/* Other threads are sure to see such stores only after this. */
#define tl_end_stream _mm_sfence

#else

#define TL_CAN_STREAM 0
#define tl_stream memcpy
#define tl_end_stream() (void)0

#endif
#endif
