#ifndef SPIKEDET_TYPES_H
#define SPIKEDET_TYPES_H

#include <stdint.h>

/* Byte b of channel c at row y and column x is at offset + y * row_step + (x * value_bytes + b) * channels + c.
 * A stored value v, from 0 to ceiling, stands for (v - zero[c]) * scale[c]. */
typedef struct {
    const char *name;
    uint32_t offset, row_step, height, width, channels, value_bytes, ceiling;
    const float *scale, *zero;
    const float *tie_origin;    /* If an input has these, its ties go to an even distance from them. */
    const uint32_t *from_pixel; /* If an input takes images, this is each channel's stored value for 0 to 255. */
    int32_t state_from;         /* This is the output that an input takes over from the last frame, or else -1. */
} spikedet_tensor;

typedef enum { SPIKEDET_LETTERBOX, SPIKEDET_STRETCH, SPIKEDET_NATIVE, SPIKEDET_CROP } spikedet_resize;

/* SPIKEDET_RAW means that only your own code can tell what the outputs mean. */
typedef enum { SPIKEDET_RAW, SPIKEDET_DETECT, SPIKEDET_CLASSIFY, SPIKEDET_SEGMENT } spikedet_task;

/* One stride of the detection head, with the numbers of its two outputs. */
typedef struct {
    uint32_t stride, boxes, scores;
} spikedet_level;

typedef struct {
    uint32_t signature, image_bytes, memory_bytes;
    uint32_t inputs_offset, inputs_bytes, outputs_offset, outputs_bytes;
    uint32_t input_count, output_count;
    const spikedet_tensor *inputs, *outputs;

    spikedet_resize resize;
    uint32_t pad_value, bgr;
    double crop, overlap;

    spikedet_task task;
    uint32_t classes, name_count;
    const char *const *names;
    uint32_t result; /* This is the output that holds a classifier's or a segmenter's logits. */
    uint32_t ends_in_softmax;
    const int64_t *fixed_point; /* A segmenter's logit of class c is in proportion to v * [2c] + [2c + 1]. */
    uint32_t level_count, bins;
    const spikedet_level *levels;
    float nms_iou;
    uint32_t voting;
} spikedet_model;

#endif
