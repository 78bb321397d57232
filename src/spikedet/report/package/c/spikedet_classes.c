/* From logits to a classifier's labels and a segmenter's mask. */
#include "spikedet_internal.h"

enum { SHARE_BITS = 16, PLACE_BITS = 32 };

static float vote(const spikedet_frame *frame, uint32_t number) {
    const spikedet_tensor *vector = &frame->model->outputs[frame->model->result];
    const uint32_t cells = vector->height * vector->width, cell = number % cells;
    return spikedet_output_value(frame, frame->model->result, number / cells, cell / vector->width,
                                 cell % vector->width);
}

int spikedet_add_votes(const spikedet_frame *frame, float *sums) {
    const spikedet_model *model = frame->model;
    if (model->task != SPIKEDET_CLASSIFY) return SPIKEDET_WRONG_TASK;
    float top = vote(frame, 0), total = 0;
    for (uint32_t c = 1; c < model->classes && model->ends_in_softmax; ++c)
        if (vote(frame, c) > top) top = vote(frame, c);
    for (uint32_t c = 0; c < model->classes && model->ends_in_softmax; ++c)
        total += exp_of_negative(vote(frame, c) - top);
    for (uint32_t c = 0; c < model->classes; ++c)
        sums[c] += model->ends_in_softmax ? exp_of_negative(vote(frame, c) - top) / total : vote(frame, c);
    return 0;
}

uint32_t spikedet_rank(const spikedet_model *model, const float *sums, spikedet_label *labels, uint32_t room) {
    uint32_t count = 0;
    for (uint32_t c = 0; c < model->classes && room; ++c) {
        if (count == room && sums[c] <= labels[count - 1].score) continue;
        uint32_t at = count < room ? count++ : count - 1;
        for (; at && labels[at - 1].score < sums[c]; --at) labels[at] = labels[at - 1];
        labels[at].class_number = c, labels[at].score = sums[c];
    }
    const float top = count ? labels[0].score : 0;
    float total = 0;
    for (uint32_t c = 0; c < model->classes && count; ++c)
        total += model->ends_in_softmax ? sums[c] : exp_of_negative(sums[c] - top);
    for (uint32_t at = 0; at < count; ++at)
        labels[at].score =
            (model->ends_in_softmax ? labels[at].score : exp_of_negative(labels[at].score - top)) / total;
    return count;
}

int spikedet_classify(spikedet_session *session, const spikedet_image *image, float *sums, spikedet_label *labels,
                      uint32_t room) {
    const spikedet_model *model = session->frame.model;
    for (uint32_t c = 0; c < model->classes; ++c) sums[c] = 0;
    for (uint32_t tile = 0; tile < spikedet_tiles(model, image->width, image->height); ++tile) {
        int result = spikedet_run_tile(session, image, tile);
        if (!result) result = spikedet_add_votes(&session->frame, sums);
        if (result) return result;
    }
    return (int)spikedet_rank(model, sums, labels, room);
}

/* A network sees least at a tile's edges, so a tile's part of the mask begins halfway through its overlap. */
static uint32_t part_start(const spikedet_frame *frame, int axis, uint32_t index) {
    const spikedet_model *model = frame->model;
    const uint32_t length = frame->image_size[axis];
    if (!index || index == spikedet_tiles_along(model, axis, length)) return index ? length : 0;
    const uint32_t last_end = spikedet_tile_start(model, axis, length, index - 1) + frame_side(model, axis);
    return (spikedet_tile_start(model, axis, length, index) + last_end) / 2;
}

/* The image's pixels along one axis, and where their centres lie among those of the logits' cells. */
typedef struct {
    uint32_t start, stop, cells;
    int64_t place, step;
} ruler;

typedef struct {
    uint32_t first, second;
    int64_t share;
} neighbours;

static ruler ruler_along(const spikedet_frame *frame, int axis, uint32_t cells) {
    const uint32_t index = tile_index(frame, axis, frame->tile), start = part_start(frame, axis, index);
    const double unit = (double)((int64_t)1 << PLACE_BITS), density = (double)cells / frame_side(frame->model, axis);
    const double place = ((start + 0.5) * frame->scale[axis] + frame->offset[axis]) * density - 0.5;
    const ruler result = {start, part_start(frame, axis, index + 1), cells, (int64_t)(place * unit),
                          (int64_t)(frame->scale[axis] * density * unit + 0.5)};
    return result;
}

static inline neighbours neighbours_of(const ruler *along, uint32_t pixel) {
    const int64_t half = (int64_t)1 << (PLACE_BITS - SHARE_BITS - 1), last = (int64_t)(along->cells - 1) << SHARE_BITS;
    int64_t place = along->place + along->step * (pixel - along->start) + half;
    place = place < 0 ? 0 : place >> (PLACE_BITS - SHARE_BITS);
    if (place > last) place = last;
    const neighbours result = {(uint32_t)(place >> SHARE_BITS), (uint32_t)(place >> SHARE_BITS) + (place < last),
                               place & (((int64_t)1 << SHARE_BITS) - 1)};
    return result;
}

static inline int64_t blend(int64_t first, int64_t second, int64_t share) {
    return first + (second - first) * share / ((int64_t)1 << SHARE_BITS);
}

int spikedet_mask(const spikedet_frame *frame, uint8_t *mask) {
    const spikedet_model *model = frame->model;
    if (model->task != SPIKEDET_SEGMENT) return SPIKEDET_WRONG_TASK;
    const spikedet_tensor *logits = &model->outputs[model->result];
    const ruler across = ruler_along(frame, 0, logits->width), down = ruler_along(frame, 1, logits->height);
    for (uint32_t y = down.start; y < down.stop; ++y) {
        const neighbours row = neighbours_of(&down, y);
        for (uint32_t x = across.start; x < across.stop; ++x) {
            const neighbours column = neighbours_of(&across, x);
            const uint8_t *corners[4];
            for (int i = 0; i < 4; ++i)
                corners[i] =
                    output_pixel(frame, logits, i & 2 ? row.second : row.first, i & 1 ? column.second : column.first);
            int64_t top = INT64_MIN;
            for (uint32_t c = 0; c < model->classes; ++c) {
                int64_t at[4];
                for (int i = 0; i < 4; ++i)
                    at[i] =
                        load_value(logits, corners[i], c) * model->fixed_point[2 * c] + model->fixed_point[2 * c + 1];
                const int64_t logit =
                    blend(blend(at[0], at[2], row.share), blend(at[1], at[3], row.share), column.share);
                if (logit > top) top = logit, mask[(uintptr_t)y * frame->image_size[0] + x] = (uint8_t)c;
            }
        }
    }
    return 0;
}

int spikedet_segment(spikedet_session *session, const spikedet_image *image, uint8_t *mask) {
    for (uint32_t tile = 0; tile < spikedet_tiles(session->frame.model, image->width, image->height); ++tile) {
        int result = spikedet_run_tile(session, image, tile);
        if (!result) result = spikedet_mask(&session->frame, mask);
        if (result) return result;
    }
    return 0;
}
