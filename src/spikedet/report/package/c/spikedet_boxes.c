/* From the detection head's logits to boxes: decoding, non-maximum suppression and voting. */
#include "spikedet_internal.h"

enum { BATCH = 64, MAX_CANDIDATES = 30000, VOTED_TOGETHER = 32 };

static const float LEAST_VOTER = 0.25f;

/* A cell that scores enough. `order` counts through the levels, the classes and the cells, and settles ties. */
typedef struct {
    float logit;
    uint32_t order;
    uint16_t level, class_number, y, x;
} candidate;

static float sigmoid(float x) {
    const float small = exp_of_negative(x < 0 ? x : -x);
    return (x < 0 ? small : 1) / (1 + small);
}

/* Returns the least stored value on the upper side of the confidence, so that cells are sifted in integers. Under a
 * negative scale, the cells that count are those below it. */
static uint32_t threshold(const spikedet_tensor *scores, uint32_t c, float confidence, int falls) {
    uint32_t low = 0, high = scores->ceiling + 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if ((sigmoid(real_value(scores, c, middle)) >= confidence) != falls) high = middle;
        else low = middle + 1;
    }
    return low;
}

static int is_best_class(const spikedet_tensor *scores, const uint8_t *pixel, uint32_t c, float logit) {
    for (uint32_t other = 0; other < scores->channels; ++other) {
        const float rival = real_value(scores, other, load_value(scores, pixel, other));
        if (rival > logit || (rival == logit && other < c)) return 0;
    }
    return 1;
}

static int precedes(const candidate *a, const candidate *b) {
    return a->logit > b->logit || (a->logit == b->logit && a->order < b->order);
}

/* Collect the best candidates that come after `last`. Taking them in batches needs no room for all of them. */
static uint32_t next_batch(const spikedet_frame *frame, float confidence, const candidate *last, candidate *batch) {
    const spikedet_model *model = frame->model;
    uint32_t count = 0, order = 0;
    for (uint32_t level = 0; level < model->level_count; ++level) {
        const spikedet_tensor *scores = &model->outputs[model->levels[level].scores];
        for (uint32_t c = 0; c < scores->channels; ++c) {
            const int falls = scores->scale[c] < 0;
            const uint32_t least = threshold(scores, c, confidence, falls);
            for (uint32_t y = 0; y < scores->height; ++y)
                for (uint32_t x = 0; x < scores->width; ++x, ++order) {
                    const uint8_t *pixel = output_pixel(frame, scores, y, x);
                    const uint32_t value = load_value(scores, pixel, c);
                    if ((value < least) != falls) continue;
                    const candidate found = {
                        real_value(scores, c, value), order, (uint16_t)level, (uint16_t)c, (uint16_t)y, (uint16_t)x};
                    if ((last && !precedes(last, &found)) || (count == BATCH && !precedes(&found, &batch[count - 1])) ||
                        !is_best_class(scores, pixel, c, found.logit))
                        continue;
                    uint32_t at = count < BATCH ? count++ : count - 1;
                    for (; at && precedes(&found, &batch[at - 1]); --at) batch[at] = batch[at - 1];
                    batch[at] = found;
                }
        }
    }
    return count;
}

/* Each side lies at the expected bin of a softmax, in strides from the cell's centre. */
static rectangle decode(const spikedet_frame *frame, const candidate *cell) {
    const spikedet_level *level = &frame->model->levels[cell->level];
    const uint32_t bins = frame->model->bins;
    rectangle box;
    for (uint32_t side = 0; side < 4; ++side) {
        float top = spikedet_output_value(frame, level->boxes, side * bins, cell->y, cell->x), total = 0, moment = 0;
        for (uint32_t bin = 1; bin < bins; ++bin)
            top = larger(top, spikedet_output_value(frame, level->boxes, side * bins + bin, cell->y, cell->x));
        for (uint32_t bin = 0; bin < bins; ++bin) {
            const float logit = spikedet_output_value(frame, level->boxes, side * bins + bin, cell->y, cell->x);
            const float weight = exp_of_negative(logit - top);
            total += weight, moment += (float)bin * weight;
        }
        const float centre = (float)(side & 1 ? cell->y : cell->x) + 0.5f;
        box.side[side] = (float)level->stride * (centre + (side < 2 ? -moment : moment) / total);
    }
    return box;
}

/* Move up to VOTED_TOGETHER boxes to the mean, weighted by score, of the sure candidates that overlap each. The sums
 * are of distances from the box, which keeps them precise. */
static void vote(const spikedet_frame *frame, float confidence, candidate *batch, spikedet_box *boxes, uint32_t kept) {
    float moves[VOTED_TOGETHER][4], totals[VOTED_TOGETHER];
    candidate last = {0, 0, 0, 0, 0, 0};
    for (uint32_t box = 0; box < kept; ++box)
        totals[box] = moves[box][0] = moves[box][1] = moves[box][2] = moves[box][3] = 0;
    for (uint32_t seen = 0, count = BATCH; count == BATCH && seen < MAX_CANDIDATES;) {
        count = next_batch(frame, larger(confidence, LEAST_VOTER), seen ? &last : 0, batch);
        for (uint32_t at = 0; at < count && seen < MAX_CANDIDATES; ++at, ++seen) {
            last = batch[at];
            const rectangle voter = decode(frame, &last);
            const float weight = sigmoid(last.logit);
            for (uint32_t box = 0; box < kept; ++box) {
                const rectangle own = bounds_of(&boxes[box]);
                if (boxes[box].class_number != last.class_number || iou(voter, own) <= frame->model->nms_iou) continue;
                totals[box] += weight;
                for (int i = 0; i < 4; ++i) moves[box][i] += weight * (voter.side[i] - own.side[i]);
            }
        }
    }
    for (uint32_t box = 0; box < kept; ++box) {
        if (boxes[box].score < LEAST_VOTER || totals[box] <= 0) continue;
        rectangle moved = bounds_of(&boxes[box]);
        for (int i = 0; i < 4; ++i) moved.side[i] += moves[box][i] / totals[box];
        set_bounds(&boxes[box], moved);
    }
}

static rectangle in_image(const spikedet_frame *frame, rectangle box) {
    for (int i = 0; i < 4; ++i) {
        const float inside = smaller(larger(box.side[i], 0), (float)frame_side(frame->model, i & 1));
        const float moved = (float)(((double)inside - (double)frame->offset[i & 1]) / frame->scale[i & 1]);
        box.side[i] = smaller(larger(moved, 0), (float)frame->image_size[i & 1]);
    }
    return box;
}

int spikedet_boxes(const spikedet_frame *frame, float confidence, spikedet_box *boxes, uint32_t room) {
    if (frame->model->task != SPIKEDET_DETECT) return SPIKEDET_WRONG_TASK;
    candidate batch[BATCH], last = {0, 0, 0, 0, 0, 0};
    uint32_t kept = 0, seen = 0, count = BATCH;
    while (count == BATCH && kept < SPIKEDET_MAX_BOXES && seen < MAX_CANDIDATES) {
        count = next_batch(frame, confidence, seen ? &last : 0, batch);
        for (uint32_t at = 0; at < count && kept < SPIKEDET_MAX_BOXES && seen < MAX_CANDIDATES; ++at, ++seen) {
            last = batch[at];
            const rectangle bounds = decode(frame, &last);
            uint32_t better = 0;
            while (better < kept && (boxes[better].class_number != last.class_number ||
                                     iou(bounds, bounds_of(&boxes[better])) <= frame->model->nms_iou))
                ++better;
            if (better < kept) continue;
            if (kept == room) return SPIKEDET_NO_ROOM;
            const spikedet_box box = {0, 0, 0, 0, sigmoid(last.logit), last.class_number, frame->tile, 0, 0};
            boxes[kept] = box;
            set_bounds(&boxes[kept++], bounds);
        }
    }
    for (uint32_t at = 0; frame->model->voting && at < kept; at += VOTED_TOGETHER)
        vote(frame, confidence, batch, boxes + at, kept - at < VOTED_TOGETHER ? kept - at : VOTED_TOGETHER);
    count = 0;
    for (uint32_t at = 0; at < kept; ++at) {
        set_bounds(&boxes[at], in_image(frame, bounds_of(&boxes[at])));
        if (area(bounds_of(&boxes[at])) > 0) boxes[count++] = boxes[at];
    }
    return (int)count;
}

int spikedet_detect(spikedet_session *session, const spikedet_image *image, float confidence, spikedet_box *boxes,
                    uint32_t room) {
    uint32_t count = 0;
    for (uint32_t tile = 0; tile < spikedet_tiles(session->frame.model, image->width, image->height); ++tile) {
        int result = spikedet_run_tile(session, image, tile);
        if (!result) result = spikedet_boxes(&session->frame, confidence, boxes + count, room - count);
        if (result < 0) return result;
        count += (uint32_t)result;
    }
    return (int)spikedet_merge_tiles(&session->frame, boxes, count);
}
