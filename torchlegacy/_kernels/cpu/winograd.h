/* Winograd's transforms of tiles and kernels, on vectors of planes. All steps count floats. */
#ifndef TORCHLEGACY_WINOGRAD_H
#define TORCHLEGACY_WINOGRAD_H

#include "winograd_lines.h"
#include "winograd_tiles.h"

/* The pixels of a row that are transposed together, and room for them with a kernel's overhang and a last vector. */
#define TL_RUN 64
#define TL_LINE (TL_RUN + TL_LONGEST_KERNEL + TL_WORDS)
#define TL_ALIGNED __attribute__((aligned(64)))

/* Point p of item i, a tile or a kernel, is the vector at data + p * point_step + i * item_step. */
typedef struct {
    float* data;
    ptrdiff_t point_step, item_step;
} TlPoints;

TL_INLINE ptrdiff_t tl_least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

TL_INLINE TlLines tl_in(TlWords* vectors, ptrdiff_t step, ptrdiff_t next) {
    return (TlLines){(float*)vectors, step * TL_WORDS, next * TL_WORDS};
}

TL_INLINE TlLines tl_at(TlPoints points, ptrdiff_t point, ptrdiff_t item, ptrdiff_t next) {
    return (TlLines){points.data + point * points.point_step + item * points.item_step, points.point_step, next};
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

/* The reverse, of scale * vectors + bias. */
static void tl_vectors_to_rows(float* to, ptrdiff_t step, const TlWords* from, ptrdiff_t rows, ptrdiff_t n,
                               ptrdiff_t ahead, float scale, TlWords bias, int adds) {
    for (; n > 0; n -= TL_WORDS, from += TL_WORDS, to += TL_WORDS) {
        const unsigned mask = TL_FIRST_WORDS(tl_least(n, TL_WORDS));
        float* row = to;
        TlWords square[TL_WORDS];
        TL_UNROLLED for (int i = 0; i < TL_WORDS; i++) square[i] = i < n ? tl_plus(bias, scale, from[i]) : bias;
        tl_transpose_words(square);
        TL_UNROLLED for (int i = 0; i < TL_WORDS; i++, row += step) {
            if (i >= rows) break;
            __builtin_prefetch(row + ahead, 1, 2);
            tl_store_words(row, mask, adds ? square[i] + tl_load_words(row, mask) : square[i]);
        }
    }
}

/* Some tiles of one row. Returns how many, and where they start. */
TL_INLINE ptrdiff_t tl_find_run(const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t tile, ptrdiff_t tiles, float** data,
                                ptrdiff_t* y, ptrdiff_t* x) {
    const ptrdiff_t row = tile / tiling->across, column = tile % tiling->across, width = 4 * tiling->splits[1].step;
    *data = tiling->data + row / tiling->down * tiling->image_step + plane * tiling->height * tiling->width;
    *y = tiling->top + 4 * tiling->splits[0].step * (row % tiling->down), *x = tiling->left + width * column;
    return tl_least(tl_least(tiles, TL_RUN / width), tiling->across - column);
}

/* How far off the same row of the next tiles lies: further down, or else in the next image. */
TL_INLINE ptrdiff_t tl_ahead(const TlTiling* tiling, ptrdiff_t y) {
    const ptrdiff_t rows = 4 * tiling->splits[0].step;
    return rows * tiling->width + (y + rows < tiling->height ? 0 : tiling->image_step - tiling->height * tiling->width);
}

/* `length` pixels of a row, with zeros for the padding. */
static void tl_read_row(TlWords* to, const TlTiling* tiling, const float* data, ptrdiff_t planes, ptrdiff_t y,
                        ptrdiff_t x, ptrdiff_t length) {
    const ptrdiff_t first = x < 0 ? tl_least(-x, length) : 0, inside = tl_least(length, tiling->width - x) - first;
    const ptrdiff_t n = y >= 0 && y < tiling->height && inside > 0 ? inside : 0;
    tl_rows_to_vectors(to + first, data + y * tiling->width + x + first, tiling->height * tiling->width, planes, n,
                       tl_ahead(tiling, y));
    for (ptrdiff_t j = 0; j < first; j++) tl_store_words(to + j, TL_FIRST_WORDS(TL_WORDS), (TlWords){0});
    for (ptrdiff_t j = first + n; j < length; j++) tl_store_words(to + j, TL_FIRST_WORDS(TL_WORDS), (TlWords){0});
}

TL_INLINE void tl_tiles_to_points(const TlTransform transform, TlPoints to, const TlTiling* tiling, ptrdiff_t plane,
                                  ptrdiff_t planes, ptrdiff_t tile, ptrdiff_t tiles) {
    const TlSplit *down = &tiling->splits[0], *across = &tiling->splits[1];
    TlWords lines[6][TL_LINE] TL_ALIGNED;
    for (ptrdiff_t done = 0, run, y, x; done < tiles; done += run) {
        float* data;
        run = tl_find_run(tiling, plane, tile + done, tiles - done, &data, &y, &x);
        const ptrdiff_t length = 4 * across->step * (run - 1) + across->span;
        for (const TlPiece* v = down->pieces; v < down->pieces + down->count; v++) {
            for (int i = 0; i < (transform == TL_FROM_IMAGE ? v->taps + 3 : 4); i++)
                tl_read_row(lines[i], tiling, data, planes, y + v->first + i * down->step, x, length);
            tl_lines(transform, v->taps, tl_in(lines[0], TL_LINE, 1), tl_in(lines[0], TL_LINE, 1), length, 0);
            for (int i = 0; i < v->taps + 3; i++)
                for (const TlPiece* h = across->pieces; h < across->pieces + across->count; h++)
                    tl_lines(transform, h->taps,
                             tl_at(to, (v->point + i) * across->points + h->point, done, to.item_step),
                             tl_in(lines[i] + h->first, across->step, 4 * across->step), run, 0);
        }
    }
}

/* These three do up to TL_WORDS planes of some tiles. */
static void tl_image_to_points(TlPoints to, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes, ptrdiff_t tile,
                               ptrdiff_t tiles) {
    tl_tiles_to_points(TL_FROM_IMAGE, to, tiling, plane, planes, tile, tiles);
}

static void tl_gradient_to_points(TlPoints to, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes,
                                  ptrdiff_t tile, ptrdiff_t tiles) {
    tl_tiles_to_points(TL_FROM_GRADIENT, to, tiling, plane, planes, tile, tiles);
}

static void tl_points_to_output(TlPoints from, const TlTiling* tiling, ptrdiff_t plane, ptrdiff_t planes,
                                ptrdiff_t tile, ptrdiff_t tiles, const float* biases) {
    const TlSplit *down = &tiling->splits[0], *across = &tiling->splits[1];
    const TlWords bias = biases ? tl_load_words(biases + plane, TL_FIRST_WORDS(planes)) : (TlWords){0};
    TlWords lines[6][TL_LINE] TL_ALIGNED;
    for (ptrdiff_t done = 0, run, top, x; done < tiles; done += run) {
        float* data;
        run = tl_find_run(tiling, plane, tile + done, tiles - done, &data, &top, &x);
        const ptrdiff_t length = tl_least(4 * across->step * run, tiling->width - x);
        for (const TlPiece* v = down->pieces; v < down->pieces + down->count; v++) {
            for (int i = 0; i < v->taps + 3; i++)
                for (const TlPiece* h = across->pieces; h < across->pieces + across->count; h++)
                    tl_lines(TL_TO_OUTPUT, h->taps, tl_in(lines[i] + h->first, across->step, 4 * across->step),
                             tl_at(from, (v->point + i) * across->points + h->point, done, from.item_step), run,
                             h->adds);
            tl_lines(TL_TO_OUTPUT, v->taps, tl_in(lines[0], TL_LINE, 1), tl_in(lines[0], TL_LINE, 1), length, 0);
            for (ptrdiff_t i = 0, y = top + v->first; i < 4 && y < tiling->height; i++, y += down->step)
                tl_vectors_to_rows(data + y * tiling->width + x, tiling->height * tiling->width, lines[i], planes,
                                   length, tl_ahead(tiling, y), 1, v->adds ? (TlWords){0} : bias, v->adds);
        }
    }
}

/* Transforms `items` kernels, `item_step` apart, in each of up to TL_WORDS rows. */
static void tl_kernels_to_points(TlPoints to, const TlSplit* splits, const float* from, ptrdiff_t item_step,
                                 ptrdiff_t items, ptrdiff_t row_step, ptrdiff_t rows) {
    const TlSplit *down = &splits[0], *across = &splits[1];
    const ptrdiff_t width = across->span, size = down->span * width;
    /* Neighbouring kernels are transposed together. */
    const ptrdiff_t together = item_step == size && size % TL_WORDS ? TL_WORDS : 1;
    TlWords kernels[TL_LONGEST_KERNEL * TL_LONGEST_KERNEL * TL_WORDS] TL_ALIGNED;
    TlWords half[TL_MOST_POINTS * TL_LONGEST_KERNEL] TL_ALIGNED;
    for (ptrdiff_t item = 0; item < items;) {
        const ptrdiff_t n = tl_least(items - item, together);
        tl_rows_to_vectors(kernels, from + item * item_step, row_step, rows, n * size, (n > 4 ? n : 4) * item_step);
        for (TlWords* kernel = kernels; kernel < kernels + n * size; kernel += size, item++) {
            for (const TlPiece* v = down->pieces; v < down->pieces + down->count; v++)
                tl_lines(TL_FROM_KERNEL, v->taps, tl_in(half + v->point * width, width, 1),
                         tl_in(kernel + v->first * width, down->step * width, 1), width, 0);
            for (const TlPiece* h = across->pieces; h < across->pieces + across->count; h++)
                tl_lines(TL_FROM_KERNEL, h->taps, tl_at(to, h->point, item, across->points * to.point_step),
                         tl_in(half + h->first, across->step, width), down->points, 0);
        }
    }
}

/* The transpose: adds `scale` times `items` neighbouring kernels to each of up to TL_WORDS rows. */
static void tl_add_points_to_kernels(TlPoints from, const TlSplit* splits, float* to, ptrdiff_t items,
                                     ptrdiff_t row_step, ptrdiff_t rows, float scale) {
    const TlSplit *down = &splits[0], *across = &splits[1];
    const ptrdiff_t width = across->span, size = down->span * width;
    TlWords kernels[TL_LONGEST_KERNEL * TL_LONGEST_KERNEL * TL_WORDS] TL_ALIGNED;
    TlWords half[TL_MOST_POINTS * TL_LONGEST_KERNEL] TL_ALIGNED;
    for (ptrdiff_t item = 0; item < items; to += TL_WORDS * size) {
        const ptrdiff_t n = tl_least(items - item, TL_WORDS);
        for (TlWords* kernel = kernels; kernel < kernels + n * size; kernel += size, item++) {
            for (const TlPiece* h = across->pieces; h < across->pieces + across->count; h++)
                tl_lines(TL_TO_KERNEL, h->taps, tl_in(half + h->first, across->step, width),
                         tl_at(from, h->point, item, across->points * from.point_step), down->points, 0);
            for (const TlPiece* v = down->pieces; v < down->pieces + down->count; v++)
                tl_lines(TL_TO_KERNEL, v->taps, tl_in(kernel + v->first * width, down->step * width, 1),
                         tl_in(half + v->point * width, width, 1), width, 0);
        }
        tl_vectors_to_rows(to, row_step, kernels, rows, n * size, TL_WORDS * size, scale, (TlWords){0}, 1);
    }
}

#endif
