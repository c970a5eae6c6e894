/* The transforms of Winograd's F(4x4, 3x3), on vectors of planes (Lavin and Gray, "Fast Algorithms for Convolutional
   Neural Networks", 2016). A tile of 6x6 becomes 36 "points", at which convolving is multiplying.

   The polynomials are evaluated at 0, +-A, +-B and infinity. Nearly reciprocal A and B lose several times less to
   rounding than the usual 1 and 2 (Alam et al., "Winograd Convolution for Deep Neural Networks: Efficient Point
   Selection", 2022). All steps below count floats. */
#ifndef TORCHLEGACY_WINOGRAD_H
#define TORCHLEGACY_WINOGRAD_H

#include "lanes.h"

#define TL_A 0.625f
#define TL_B 1.5f
#define TL_AA (TL_A * TL_A)
#define TL_BB (TL_B * TL_B)
#define TL_NORM_0 (1 / (TL_AA * TL_BB))
#define TL_NORM_A (1 / (2 * TL_AA * (TL_AA - TL_BB)))
#define TL_NORM_B (1 / (2 * TL_BB * (TL_BB - TL_AA)))

/* Tiles of a row that are transposed together. */
#define TL_RUN 16
#define TL_LINE (4 * TL_RUN + 2 + TL_WORDS)

/* Images covered by tiles 4 apart, the first at (top, left). Tiles are counted through all images. */
typedef struct {
    float* data;
    ptrdiff_t height, width, image_step, top, left, down, across;
} TlTiling;

/* Point p of item i, a tile or a kernel, is the vector at data + p * point_step + i * item_step. */
typedef struct {
    float* data;
    ptrdiff_t point_step, item_step;
} TlPoints;

#define TL_POINT(points, point, item) ((TlWords*)((points).data + (point) * (points).point_step + (item) * (points).item_step))
#define TL_AT(vectors, n) (*(TlWords*)((float*)(vectors) + (n)))

TL_INLINE ptrdiff_t tl_least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

TL_INLINE TlWords tl_plus(TlWords x, float factor, TlWords y) { return tl_muladd(factor - (TlWords){0}, y, x, 0); }

/* Each transform of one line reads all of its input before it writes. */
TL_INLINE void tl_image_line(TlWords* to, ptrdiff_t to_step, const TlWords* from) {
    const TlWords d0 = from[0], d1 = from[1], d2 = from[2], d3 = from[3], d4 = from[4], d5 = from[5];
    const TlWords even_a = tl_plus(d4, -TL_BB, d2), odd_a = tl_plus(d3, -TL_BB, d1);
    const TlWords even_b = tl_plus(d4, -TL_AA, d2), odd_b = tl_plus(d3, -TL_AA, d1);
    TL_AT(to, 0) = tl_plus(tl_plus(d4, -TL_AA - TL_BB, d2), TL_AA * TL_BB, d0);
    TL_AT(to, to_step) = tl_plus(even_a, TL_A, odd_a);
    TL_AT(to, 2 * to_step) = tl_plus(even_a, -TL_A, odd_a);
    TL_AT(to, 3 * to_step) = tl_plus(even_b, TL_B, odd_b);
    TL_AT(to, 4 * to_step) = tl_plus(even_b, -TL_B, odd_b);
    TL_AT(to, 5 * to_step) = tl_plus(tl_plus(d5, -TL_AA - TL_BB, d3), TL_AA * TL_BB, d1);
}

TL_INLINE void tl_gradient_line(TlWords* to, ptrdiff_t to_step, const TlWords* from) {
    const TlWords d0 = from[0], d1 = from[1], d2 = from[2], d3 = from[3];
    const TlWords even_a = tl_plus(d0, TL_AA, d2), odd_a = tl_plus(d1, TL_AA, d3);
    const TlWords even_b = tl_plus(d0, TL_BB, d2), odd_b = tl_plus(d1, TL_BB, d3);
    TL_AT(to, 0) = d0;
    TL_AT(to, to_step) = tl_plus(even_a, TL_A, odd_a);
    TL_AT(to, 2 * to_step) = tl_plus(even_a, -TL_A, odd_a);
    TL_AT(to, 3 * to_step) = tl_plus(even_b, TL_B, odd_b);
    TL_AT(to, 4 * to_step) = tl_plus(even_b, -TL_B, odd_b);
    TL_AT(to, 5 * to_step) = d3;
}

TL_INLINE void tl_kernel_line(TlWords* to, ptrdiff_t to_step, TlWords g0, TlWords g1, TlWords g2) {
    const TlWords even_a = TL_NORM_A * tl_plus(g0, TL_AA, g2), even_b = TL_NORM_B * tl_plus(g0, TL_BB, g2);
    TL_AT(to, 0) = TL_NORM_0 * g0;
    TL_AT(to, to_step) = tl_plus(even_a, TL_NORM_A * TL_A, g1);
    TL_AT(to, 2 * to_step) = tl_plus(even_a, -TL_NORM_A * TL_A, g1);
    TL_AT(to, 3 * to_step) = tl_plus(even_b, TL_NORM_B * TL_B, g1);
    TL_AT(to, 4 * to_step) = tl_plus(even_b, -TL_NORM_B * TL_B, g1);
    TL_AT(to, 5 * to_step) = g2;
}

/* The transposes of the last two. */
TL_INLINE void tl_output_line(TlWords to[4], const TlWords* from, ptrdiff_t step) {
    const TlWords sum_a = TL_AT(from, step) + TL_AT(from, 2 * step), gap_a = TL_AT(from, step) - TL_AT(from, 2 * step);
    const TlWords sum_b = TL_AT(from, 3 * step) + TL_AT(from, 4 * step);
    const TlWords gap_b = TL_AT(from, 3 * step) - TL_AT(from, 4 * step);
    to[0] = from[0] + sum_a + sum_b;
    to[1] = tl_plus(TL_A * gap_a, TL_B, gap_b);
    to[2] = tl_plus(TL_AA * sum_a, TL_BB, sum_b);
    to[3] = tl_plus(tl_plus(TL_AT(from, 5 * step), TL_AA * TL_A, gap_a), TL_BB * TL_B, gap_b);
}

TL_INLINE void tl_taps_line(TlWords to[3], const TlWords* from, ptrdiff_t step) {
    const TlWords sum_a = TL_AT(from, step) + TL_AT(from, 2 * step), gap_a = TL_AT(from, step) - TL_AT(from, 2 * step);
    const TlWords sum_b = TL_AT(from, 3 * step) + TL_AT(from, 4 * step);
    const TlWords gap_b = TL_AT(from, 3 * step) - TL_AT(from, 4 * step);
    to[0] = tl_plus(tl_plus(TL_NORM_0 * from[0], TL_NORM_A, sum_a), TL_NORM_B, sum_b);
    to[1] = tl_plus(TL_NORM_A * TL_A * gap_a, TL_NORM_B * TL_B, gap_b);
    to[2] = tl_plus(tl_plus(TL_AT(from, 5 * step), TL_NORM_A * TL_AA, sum_a), TL_NORM_B * TL_BB, sum_b);
}

/* Turns n floats of up to TL_WORDS rows into n vectors, and zeros up to a multiple of TL_WORDS. */
static void tl_rows_to_vectors(TlWords* to, const float* from, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t n,
                               ptrdiff_t ahead) {
    for (; n > 0; n -= TL_WORDS, from += TL_WORDS, to += TL_WORDS) {
        const unsigned mask = TL_FIRST_WORDS(tl_least(n, TL_WORDS));
        const float* row = from;
        TlWords square[TL_WORDS];
        TL_UNROLLED for (int i = 0; i < TL_WORDS; i++, row += step) {
            square[i] = i < rows ? tl_load_words(row, mask) : (TlWords){0};
            __builtin_prefetch(row + ahead, 0, 2);
        }
        tl_transpose_words(square);
        TL_UNROLLED for (int i = 0; i < TL_WORDS; i++) to[i] = square[i];
    }
}

static void tl_vectors_to_rows(float* to, ptrdiff_t step, const TlWords* from, ptrdiff_t rows, ptrdiff_t n, int adds,
                               ptrdiff_t ahead) {
    for (; n > 0; n -= TL_WORDS, from += TL_WORDS, to += TL_WORDS) {
        const unsigned mask = TL_FIRST_WORDS(tl_least(n, TL_WORDS));
        float* row = to;
        TlWords square[TL_WORDS];
        TL_UNROLLED for (int i = 0; i < TL_WORDS; i++) square[i] = from[i];
        tl_transpose_words(square);
        TL_UNROLLED for (int i = 0; i < TL_WORDS; i++, row += step) {
            if (i >= rows) break;
            __builtin_prefetch(row + ahead, 1, 2);
            tl_store_words(row, mask, adds ? square[i] + tl_load_words(row, mask) : square[i]);
        }
    }
}

/* Up to TL_RUN tiles of one row. Returns how many, and where they start. */
TL_INLINE ptrdiff_t tl_find_run(const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t tile, ptrdiff_t tiles, float** data,
                                ptrdiff_t* y, ptrdiff_t* x) {
    const ptrdiff_t row = tile / tiling->across, column = tile % tiling->across;
    *data = tiling->data + row / tiling->down * tiling->image_step + plane * tiling->height * tiling->width;
    *y = tiling->top + 4 * (row % tiling->down), *x = tiling->left + 4 * column;
    return tl_least(tl_least(tiles, TL_RUN), tiling->across - column);
}

/* How far off the next vector of rows to be transposed lies: further down, or else in the next image. */
TL_INLINE ptrdiff_t tl_ahead(const TlTiling* tiling, ptrdiff_t y) {
    return y + 4 < tiling->height ? 4 * tiling->width : tiling->image_step + (4 - tiling->height) * tiling->width;
}

TL_INLINE void tl_tiles_to_points(TlPoints to, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes, ptrdiff_t tile,
                                  ptrdiff_t tiles, const int side) {
    TlWords lines[6][TL_LINE] __attribute__((aligned(64)));
    for (ptrdiff_t done = 0, run, y, x; done < tiles; done += run) {
        float* data;
        run = tl_find_run(tiling, plane, tile + done, tiles - done, &data, &y, &x);
        const ptrdiff_t length = 4 * run + side - 4, first = x < 0 ? tl_least(-x, length) : 0;
        const ptrdiff_t inside = tl_least(length, tiling->width - x) - first;
        for (int i = 0; i < side; i++, y++) {
            const ptrdiff_t n = y >= 0 && y < tiling->height && inside > 0 ? inside : 0;
            tl_rows_to_vectors(lines[i] + first, data + y * tiling->width + x + first, tiling->height * tiling->width,
                               planes, n, tl_ahead(tiling, y));
            for (ptrdiff_t j = 0; j < first; j++) tl_store_words(lines[i] + j, TL_FIRST_WORDS(TL_WORDS), (TlWords){0});
            for (ptrdiff_t j = first + n; j < length; j++)
                tl_store_words(lines[i] + j, TL_FIRST_WORDS(TL_WORDS), (TlWords){0});
        }
        for (ptrdiff_t j = 0; j < length; j++) {
            TlWords column[6];
            TL_UNROLLED for (int i = 0; i < side; i++) column[i] = lines[i][j];
            (side == 6 ? tl_image_line : tl_gradient_line)(lines[0] + j, TL_LINE * TL_WORDS, column);
        }
        for (int i = 0; i < 6; i++)
            for (ptrdiff_t j = 0; j < run; j++)
                (side == 6 ? tl_image_line : tl_gradient_line)(TL_POINT(to, 6 * i, done + j), to.point_step, lines[i] + 4 * j);
    }
}

/* These three do up to TL_WORDS planes of some tiles. */
static void tl_image_to_points(TlPoints to, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes, ptrdiff_t tile,
                               ptrdiff_t tiles) {
    tl_tiles_to_points(to, tiling, plane, planes, tile, tiles, 6);
}

static void tl_gradient_to_points(TlPoints to, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes,
                                  ptrdiff_t tile, ptrdiff_t tiles) {
    tl_tiles_to_points(to, tiling, plane, planes, tile, tiles, 4);
}

static void tl_points_to_output(TlPoints from, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes, ptrdiff_t tile,
                                ptrdiff_t tiles, const float* biases) {
    TlWords lines[4][TL_LINE] __attribute__((aligned(64)));
    const TlWords bias = biases ? tl_load_words(biases + plane, TL_FIRST_WORDS(planes)) : (TlWords){0};
    for (ptrdiff_t done = 0, run, y, x; done < tiles; done += run) {
        float* data;
        run = tl_find_run(tiling, plane, tile + done, tiles - done, &data, &y, &x);
        for (ptrdiff_t j = 0; j < run; j++) {
            TlWords half[6][4], column[4];
            TL_UNROLLED for (int i = 0; i < 6; i++) tl_output_line(half[i], TL_POINT(from, 6 * i, done + j), from.point_step);
            TL_UNROLLED for (int k = 0; k < 4; k++) {
                tl_output_line(column, &half[0][k], 4 * TL_WORDS);
                TL_UNROLLED for (int i = 0; i < 4; i++) lines[i][4 * j + k] = column[i] + bias;
            }
        }
        for (int i = 0; i < 4 && y < tiling->height; i++, y++)
            tl_vectors_to_rows(data + y * tiling->width + x, tiling->height * tiling->width, lines[i], planes,
                               tl_least(4 * run, tiling->width - x), 0, tl_ahead(tiling, y));
    }
}

/* Transforms `items` kernels, `item_step` apart, in each of up to TL_WORDS rows. They are either neighbours, or else
   the rows are, and then the kernels are turned round as the transposed convolution needs them. */
static void tl_kernels_to_points(TlPoints to, const float* from, ptrdiff_t item_step, ptrdiff_t items,
                                 ptrdiff_t row_step, ptrdiff_t rows, int turned) {
    TlWords taps[10 * TL_WORDS] __attribute__((aligned(64)));
    for (ptrdiff_t item = 0; item < items; item++, from += item_step) {
        const ptrdiff_t step = turned ? -1 : 1;
        const TlWords* tap = taps + (turned ? 8 : item % TL_WORDS * 9);
        TlWords half[3][6];
        if (turned) tl_rows_to_vectors(taps, from, row_step, rows, 9, 4 * item_step);
        else if (tap == taps) tl_rows_to_vectors(taps, from, row_step, rows, 9 * tl_least(items - item, TL_WORDS), 9 * TL_WORDS);
        TL_UNROLLED for (int k = 0; k < 3; k++)
            tl_kernel_line(half[k], TL_WORDS, tap[k * step], tap[(k + 3) * step], tap[(k + 6) * step]);
        TL_UNROLLED for (int i = 0; i < 6; i++)
            tl_kernel_line(TL_POINT(to, 6 * i, item), to.point_step, half[0][i], half[1][i], half[2][i]);
    }
}

/* The transpose: adds `scale` times `items` neighbouring kernels to each of up to TL_WORDS rows. */
static void tl_add_points_to_kernels(TlPoints from, float* to, ptrdiff_t items, ptrdiff_t row_step, ptrdiff_t rows,
                                     float scale) {
    TlWords taps[9 * TL_WORDS] __attribute__((aligned(64)));
    for (ptrdiff_t first = 0; first < items; first += TL_WORDS) {
        const ptrdiff_t n = tl_least(items - first, TL_WORDS);
        for (ptrdiff_t item = 0; item < n; item++) {
            TlWords half[6][3], column[3];
            TL_UNROLLED for (int i = 0; i < 6; i++) tl_taps_line(half[i], TL_POINT(from, 6 * i, first + item), from.point_step);
            TL_UNROLLED for (int k = 0; k < 3; k++) {
                tl_taps_line(column, &half[0][k], 3 * TL_WORDS);
                TL_UNROLLED for (int i = 0; i < 3; i++) taps[9 * item + 3 * i + k] = scale * column[i];
            }
        }
        tl_vectors_to_rows(to + 9 * first, row_step, taps, rows, 9 * n, 1, 9 * TL_WORDS);
    }
}

#endif
