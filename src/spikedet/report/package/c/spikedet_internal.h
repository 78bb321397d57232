/* What the runtime's files share. */
#ifndef SPIKEDET_INTERNAL_H
#define SPIKEDET_INTERNAL_H

#include "spikedet.h"

/* The tiles along one axis of an image: 0 is x, and 1 is y. */
uint32_t spikedet_tiles_along(const spikedet_model *model, int axis, uint32_t length);
uint32_t spikedet_tile_start(const spikedet_model *model, int axis, uint32_t length, uint32_t index);
/* Run one tile of an image in the session's own frame. */
int spikedet_run_tile(spikedet_session *session, const spikedet_image *image, uint32_t tile);

static inline uint32_t frame_side(const spikedet_model *model, int axis) {
    return axis ? model->inputs[0].height : model->inputs[0].width;
}

static inline uint32_t tile_index(const spikedet_frame *frame, int axis, uint32_t tile) {
    const uint32_t columns = spikedet_tiles_along(frame->model, 0, frame->image_size[0]);
    return axis ? tile / columns : tile % columns;
}

static inline uint32_t pixel_offset(const spikedet_tensor *tensor, uint32_t y, uint32_t x) {
    return tensor->offset + y * tensor->row_step + x * tensor->value_bytes * tensor->channels;
}

static inline uint8_t *input_pixel(const spikedet_frame *frame, const spikedet_tensor *input, uint32_t y, uint32_t x) {
    return frame->inputs + (pixel_offset(input, y, x) - frame->model->inputs_offset);
}

static inline const uint8_t *output_pixel(const spikedet_frame *frame, const spikedet_tensor *output, uint32_t y,
                                          uint32_t x) {
    return frame->outputs + (pixel_offset(output, y, x) - frame->model->outputs_offset);
}

static inline uint32_t load_value(const spikedet_tensor *tensor, const uint8_t *pixel, uint32_t c) {
    uint32_t value = pixel[c];
    for (uint32_t byte = 1; byte < tensor->value_bytes; ++byte)
        value |= (uint32_t)pixel[byte * tensor->channels + c] << 8 * byte;
    return value;
}

static inline void store_value(const spikedet_tensor *tensor, uint8_t *pixel, uint32_t c, uint32_t value) {
    pixel[c] = (uint8_t)value;
    for (uint32_t byte = 1; byte < tensor->value_bytes; ++byte)
        pixel[byte * tensor->channels + c] = (uint8_t)(value >> 8 * byte);
}

static inline float real_value(const spikedet_tensor *tensor, uint32_t c, uint32_t value) {
    return ((float)value - tensor->zero[c]) * tensor->scale[c];
}

typedef struct {
    float side[4]; /* x1, y1, x2, y2 */
} rectangle;

static inline float smaller(float a, float b) { return a < b ? a : b; }
static inline float larger(float a, float b) { return a > b ? a : b; }

static inline rectangle bounds_of(const spikedet_box *box) {
    const rectangle result = {{box->x1, box->y1, box->x2, box->y2}};
    return result;
}

static inline void set_bounds(spikedet_box *box, rectangle bounds) {
    box->x1 = bounds.side[0], box->y1 = bounds.side[1], box->x2 = bounds.side[2], box->y2 = bounds.side[3];
}

static inline rectangle shared(rectangle a, rectangle b) {
    for (int i = 0; i < 4; ++i) a.side[i] = i < 2 ? larger(a.side[i], b.side[i]) : smaller(a.side[i], b.side[i]);
    return a;
}

static inline float area(rectangle r) { return larger(r.side[2] - r.side[0], 0) * larger(r.side[3] - r.side[1], 0); }

static inline float iou(rectangle a, rectangle b) {
    const float both = area(shared(a, b));
    return both / larger(area(a) + area(b) - both, 1e-12f);
}

/* Ties go to the even number, as in Python and OpenCV. */
static inline int32_t round_to_even(double x) {
    const int32_t below = (int32_t)x - (x < (int32_t)x);
    const double rest = x - below;
    return below + (rest > 0.5 || (rest == 0.5 && (below & 1)));
}

/* This is e to the power x for x <= 0, to the precision of a float. It spares the runtime a maths library, and works in
 * integers because a small processor has to emulate floats. */
static inline float exp_of_negative(float x) {
    if (!(x > -64.0f)) return 0.0f;
    const uint32_t exponent = (uint32_t)(x * -48408812.0f); /* This is -x / ln 2, with 25 bits of fraction. */
    const uint32_t rest = (uint32_t)((uint64_t)(exponent << 7) * 2977044472u >> 32); /* The fraction times ln 2. */
    static const uint32_t inverse_factorials[] = {1u << 31, 1u << 31, 1u << 30, 357913941, 89478485,
                                                  17895697, 2982616,  426088,   53261,     5918};
    uint32_t series = 0;
    for (int term = 9; term >= 0; --term) series = inverse_factorials[term] - (uint32_t)((uint64_t)series * rest >> 32);
    union {
        uint32_t bits;
        float value;
    } power_of_two = {(127 - 31 - (exponent >> 25)) << 23};
    return (float)series * power_of_two.value;
}

#endif
