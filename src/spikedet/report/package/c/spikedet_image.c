/* From an image to a frame's stored values, by the same tiles and the same resizing as `spikedet run`. */
#include "spikedet_internal.h"

enum {
    STRIP = 64,
    ONE = 2048
}; /* These are the columns whose taps are kept at once, and the sum of a tap's weights. */

/* The two neighbours from which a row or a column is interpolated. */
typedef struct {
    uint16_t first, second;
    int16_t first_weight, second_weight;
} tap;

uint32_t spikedet_tiles_along(const spikedet_model *model, int axis, uint32_t length) {
    const uint32_t side = frame_side(model, axis);
    if (model->resize != SPIKEDET_NATIVE || length <= side) return 1;
    const uint32_t longest = (uint32_t)(side * (1 - model->overlap)), step = longest ? longest : 1;
    return 1 + (length - side + step - 1) / step;
}

uint32_t spikedet_tile_start(const spikedet_model *model, int axis, uint32_t length, uint32_t index) {
    const uint32_t steps = spikedet_tiles_along(model, axis, length) - 1;
    return steps ? (uint32_t)round_to_even(index * ((double)(length - frame_side(model, axis)) / steps)) : 0;
}

uint32_t spikedet_tiles(const spikedet_model *model, uint32_t width, uint32_t height) {
    return spikedet_tiles_along(model, 0, width) * spikedet_tiles_along(model, 1, height);
}

/* Set the frame's place in its image, and the size to which the whole image is resized. */
static void place(spikedet_frame *frame, uint32_t fitted[2]) {
    const spikedet_model *model = frame->model;
    const double across = (double)frame_side(model, 0) / frame->image_size[0];
    const double down = (double)frame_side(model, 1) / frame->image_size[1];
    const double least = across < down ? across : down, most = across < down ? down : across;
    const double zoom = model->resize == SPIKEDET_CROP ? most / model->crop : least;
    for (int axis = 0; axis < 2; ++axis) {
        const uint32_t length = frame->image_size[axis];
        const int32_t side = (int32_t)frame_side(model, axis), zoomed = round_to_even(length * zoom);
        if (model->resize == SPIKEDET_NATIVE) {
            fitted[axis] = length;
            frame->offset[axis] =
                -(int32_t)spikedet_tile_start(model, axis, length, tile_index(frame, axis, frame->tile));
        } else {
            fitted[axis] = (uint32_t)(model->resize == SPIKEDET_STRETCH ? side : zoomed > 1 ? zoomed : 1);
            const int32_t spare = side - (int32_t)fitted[axis];
            frame->offset[axis] = (spare - (spare < 0)) / 2;
        }
        frame->scale[axis] = (double)fitted[axis] / length;
    }
}

/* `channel` is the image's own, or -1 for the grey of its colours. */
static inline int32_t sample(const spikedet_image *image, int32_t channel, uint32_t y, uint32_t x) {
    const uint8_t *pixel = image->pixels + (uintptr_t)y * image->row_bytes + x * image->pixel_bytes;
    if (channel >= 0) return pixel[channel];
    const int32_t red = pixel[image->bgr ? 2 : 0], blue = pixel[image->bgr ? 0 : 2];
    return (red * 9798 + pixel[1] * 19235 + blue * 3735 + (1 << 14)) >> 15;
}

static uint16_t within(int32_t index, uint32_t length) {
    return (uint16_t)(index < 0 ? 0 : index < (int32_t)length ? index : (int32_t)length - 1);
}

/* The rounding is OpenCV's, here and in `interpolate`, because a detector is trained on what that gives. */
static tap tap_at(const spikedet_frame *frame, int axis, int32_t index) {
    const uint32_t length = frame->image_size[axis];
    const float position = (float)((index + 0.5) * (1 / frame->scale[axis]) - 0.5);
    const int32_t below = (int32_t)position - (position < (int32_t)position);
    const int at_edge = below < 0 || below >= (int32_t)length - 1;
    const float share = at_edge && !axis ? 0 : position - (float)below;
    const tap result = {within(below, length), within(below + 1, length), (int16_t)round_to_even((1 - share) * ONE),
                        (int16_t)round_to_even(share * ONE)};
    return result;
}

static inline int32_t interpolate(const spikedet_image *image, int32_t channel, const tap *row, const tap *column) {
    const int32_t upper = sample(image, channel, row->first, column->first) * column->first_weight +
                          sample(image, channel, row->first, column->second) * column->second_weight;
    const int32_t lower = sample(image, channel, row->second, column->first) * column->first_weight +
                          sample(image, channel, row->second, column->second) * column->second_weight;
    return ((row->first_weight * (upper >> 4) >> 16) + (row->second_weight * (lower >> 4) >> 16) + 2) >> 2;
}

/* The part of the image's pixel `from` that lies under the resized pixel `to`, where a whole one counts `fitted`. */
static uint32_t coverage(uint32_t from, uint32_t to, uint32_t length, uint32_t fitted) {
    const uint32_t start = from * fitted > to * length ? from * fitted : to * length;
    const uint32_t stop = (from + 1) * fitted < (to + 1) * length ? (from + 1) * fitted : (to + 1) * length;
    return stop - start;
}

static int32_t average(const spikedet_image *image, int32_t channel, const uint32_t fitted[2], uint32_t y, uint32_t x) {
    const uint32_t width = image->width, height = image->height;
    uint64_t sum = 0;
    for (uint32_t row = y * height / fitted[1]; row * fitted[1] < (y + 1) * height; ++row) {
        uint32_t across = 0;
        for (uint32_t column = x * width / fitted[0]; column * fitted[0] < (x + 1) * width; ++column)
            across += (uint32_t)sample(image, channel, row, column) * coverage(column, x, width, fitted[0]);
        sum += (uint64_t)across * coverage(row, y, height, fitted[1]);
    }
    const uint64_t area = (uint64_t)width * height, nearest = (2 * sum + area) / (2 * area);
    return (int32_t)(nearest - (nearest & 1 && 2 * area * nearest == 2 * sum + area));
}

static int32_t image_channel(const spikedet_image *image, const spikedet_model *model, uint32_t channels, uint32_t c) {
    if (image->channels != channels) return image->channels == 1 ? 0 : -1;
    return (int32_t)(!model->bgr == !image->bgr ? c : channels - 1 - c);
}

static void fill(const spikedet_frame *frame, const spikedet_tensor *input, const spikedet_image *image,
                 const uint32_t fitted[2]) {
    const int copies = fitted[0] == image->width && fitted[1] == image->height;
    /* Interpolation would skip pixels altogether in an image that shrinks to under a half. */
    const int averages = image->width > 2 * fitted[0] && image->height > 2 * fitted[1];
    const uint32_t strip = copies || averages ? input->width : STRIP, step = input->value_bytes * input->channels;
    tap columns[STRIP], row = {0, 0, 0, 0};
    for (uint32_t left = 0; left < input->width; left += strip) {
        const uint32_t count = input->width - left < strip ? input->width - left : strip;
        const int32_t first = (int32_t)left - frame->offset[0];
        for (uint32_t x = 0; x < count && !copies && !averages; ++x) columns[x] = tap_at(frame, 0, first + (int32_t)x);
        for (uint32_t y = 0; y < input->height; ++y) {
            const uint32_t from_y = y - (uint32_t)frame->offset[1]; /* Above the image this wraps round. */
            if (!copies && !averages) row = tap_at(frame, 1, (int32_t)y - frame->offset[1]);
            for (uint32_t c = 0; c < input->channels; ++c) {
                const int32_t channel = image_channel(image, frame->model, input->channels, c);
                const uint32_t *table = input->from_pixel + 256 * c;
                uint8_t *pixel = input_pixel(frame, input, y, left);
                uint32_t x = 0;
                if (copies && channel >= 0 && first >= 0 && from_y < fitted[1] && input->value_bytes == 1) {
                    /* This is the usual case at native resolution, and takes a few instructions a pixel. */
                    const uint32_t stride = image->pixel_bytes, left_in_row = fitted[0] - (uint32_t)first;
                    const uint8_t *from =
                        image->pixels + (uintptr_t)from_y * image->row_bytes + (uint32_t)first * stride + channel;
                    for (const uint32_t stop = left_in_row < count ? left_in_row : count; x < stop; ++x)
                        pixel[c] = (uint8_t)table[*from], pixel += step, from += stride;
                }
                for (; x < count; ++x, pixel += step) {
                    const uint32_t from_x = (uint32_t)first + x;
                    const int32_t value = from_y >= fitted[1] || from_x >= fitted[0] ? (int32_t)frame->model->pad_value
                                          : copies   ? sample(image, channel, from_y, from_x)
                                          : averages ? average(image, channel, fitted, from_y, from_x)
                                                     : interpolate(image, channel, &row, &columns[x]);
                    store_value(input, pixel, c, table[value]);
                }
            }
        }
    }
}

int spikedet_set_image(spikedet_frame *frame, const spikedet_image *image, uint32_t tile) {
    const spikedet_model *model = frame->model;
    const uint32_t given = image->channels, wanted = model->inputs[0].channels;
    const int converts = (given == 1 && wanted == 3) || (given == 3 && wanted == 1);
    if (!model->inputs[0].from_pixel || (given != wanted && !converts) || image->pixel_bytes < given ||
        image->width - 1 >= SPIKEDET_MAX_SIDE || image->height - 1 >= SPIKEDET_MAX_SIDE ||
        image->row_bytes / image->width < image->pixel_bytes ||
        tile >= spikedet_tiles(model, image->width, image->height))
        return SPIKEDET_BAD_IMAGE;
    uint32_t fitted[2];
    frame->tile = tile;
    frame->image_size[0] = image->width;
    frame->image_size[1] = image->height;
    place(frame, fitted);
    for (uint32_t index = 0; index < model->input_count; ++index)
        if (model->inputs[index].from_pixel) fill(frame, &model->inputs[index], image, fitted);
    return 0;
}
