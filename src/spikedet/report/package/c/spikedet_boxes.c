/* From the detection head's logits to boxes: decoding, non-maximum suppression, and the merging of tiles. */
#include "spikedet_internal.h"

enum { BATCH = 64, MAX_CANDIDATES = 30000, CUT_MARGIN = 6 };
#define SAME_OBJECT_IOU 0.4f

/* A cell that scores enough. `order` counts through the levels, the classes and the cells, and settles ties. */
typedef struct {
    float logit;
    uint32_t order;
    uint16_t level, class_number, y, x;
} candidate;

typedef struct {
    float side[4]; /* x1, y1, x2, y2 */
} rectangle;

static float smaller(float a, float b) { return a < b ? a : b; }
static float larger(float a, float b) { return a > b ? a : b; }

static rectangle bounds_of(const spikedet_box *box) {
    const rectangle result = {{box->x1, box->y1, box->x2, box->y2}};
    return result;
}

static void set_bounds(spikedet_box *box, rectangle bounds) {
    box->x1 = bounds.side[0], box->y1 = bounds.side[1], box->x2 = bounds.side[2], box->y2 = bounds.side[3];
}

static rectangle shared(rectangle a, rectangle b) {
    for (int i = 0; i < 4; ++i) a.side[i] = i < 2 ? larger(a.side[i], b.side[i]) : smaller(a.side[i], b.side[i]);
    return a;
}

static float area(rectangle r) { return larger(r.side[2] - r.side[0], 0) * larger(r.side[3] - r.side[1], 0); }

static float iou(rectangle a, rectangle b) {
    const float both = area(shared(a, b));
    return both / larger(area(a) + area(b) - both, 1e-12f);
}

static float sigmoid(float x) {
    const float small = exp_of_negative(x < 0 ? x : -x);
    return (x < 0 ? small : 1) / (1 + small);
}

/* Returns the least stored value that reaches the confidence, so that cells are sifted in integers. */
static uint32_t threshold(const spikedet_tensor *scores, uint32_t c, float confidence) {
    uint32_t low = 0, high = scores->ceiling + 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (sigmoid(real_value(scores, c, middle)) >= confidence) high = middle;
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
            const uint32_t least = threshold(scores, c, confidence);
            for (uint32_t y = 0; y < scores->height; ++y)
                for (uint32_t x = 0; x < scores->width; ++x, ++order) {
                    const uint8_t *pixel = output_pixel(frame, scores, y, x);
                    const uint32_t value = load_value(scores, pixel, c);
                    if (value < least) continue;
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

static rectangle in_image(const spikedet_frame *frame, rectangle box) {
    for (int i = 0; i < 4; ++i) {
        const float inside = smaller(larger(box.side[i], 0), (float)frame_side(frame->model, i & 1));
        const float moved = (float)((inside - (double)frame->offset[i & 1]) / frame->scale[i & 1]);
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
    count = 0;
    for (uint32_t at = 0; at < kept; ++at) {
        set_bounds(&boxes[at], in_image(frame, bounds_of(&boxes[at])));
        if (area(bounds_of(&boxes[at])) > 0) boxes[count++] = boxes[at];
    }
    return (int)count;
}

static rectangle region_of(const spikedet_frame *frame, uint32_t tile) {
    rectangle region;
    for (int axis = 0; axis < 2; ++axis) {
        const uint32_t start = spikedet_tile_start(frame->model, axis, frame->image_size[axis], tile_index(frame, axis, tile));
        region.side[axis] = (float)start, region.side[axis + 2] = (float)(start + frame_side(frame->model, axis));
    }
    return region;
}

/* The sightings of one object are a list, from `first` through each `next`. A tile sees an object only once. */
static int share_a_tile(const spikedet_box *boxes, uint32_t a, uint32_t b) {
    for (int32_t i = boxes[a].first; i >= 0; i = boxes[i].next)
        for (int32_t j = boxes[b].first; j >= 0; j = boxes[j].next)
            if (boxes[i].tile == boxes[j].tile) return 1;
    return 0;
}

static uint32_t end_of_tile(const spikedet_box *boxes, uint32_t start, uint32_t count) {
    uint32_t end = start;
    while (end < count && boxes[end].tile == boxes[start].tile) ++end;
    return end;
}

/* Two tiles' boxes are one object if they agree within the strip that both tiles see. Join the surest such pair. */
static int join_surest(spikedet_box *boxes, uint32_t later, uint32_t earlier, uint32_t count, rectangle strip) {
    const uint32_t later_end = end_of_tile(boxes, later, count), earlier_end = end_of_tile(boxes, earlier, count);
    int32_t a = -1, b = -1;
    float surest = -1;
    for (uint32_t i = later; i < later_end; ++i) {
        const rectangle seen = shared(bounds_of(&boxes[i]), strip);
        if (area(seen) <= 0) continue;
        for (uint32_t j = earlier; j < earlier_end; ++j) {
            if (boxes[i].class_number != boxes[j].class_number) continue;
            const float agreement = iou(seen, shared(bounds_of(&boxes[j]), strip));
            const float sureness = agreement * boxes[i].score * boxes[j].score;
            if (agreement > SAME_OBJECT_IOU && sureness > surest && !share_a_tile(boxes, i, j))
                surest = sureness, a = (int32_t)i, b = (int32_t)j;
        }
    }
    if (a < 0) return 0;
    while (boxes[a].next >= 0) a = boxes[a].next;
    boxes[a].next = boxes[b].first;
    for (int32_t i = boxes[a].next; i >= 0; i = boxes[i].next) boxes[i].first = boxes[a].first;
    return 1;
}

/* Near a tile's inner edge, a box's side may be the tile's and not the object's. */
static int is_cut(const spikedet_frame *frame, const spikedet_box *box) {
    const rectangle region = region_of(frame, box->tile), bounds = bounds_of(box);
    for (int axis = 0; axis < 2; ++axis)
        if ((region.side[axis] > 0 && bounds.side[axis] - region.side[axis] < CUT_MARGIN) ||
            (region.side[axis + 2] < (float)frame->image_size[axis] &&
             region.side[axis + 2] - bounds.side[axis + 2] < CUT_MARGIN))
            return 1;
    return 0;
}

/* Keep the surest whole sighting or, if every tile cut the object, the bounds of the pieces. */
static void combine(const spikedet_frame *frame, spikedet_box *boxes, int32_t first) {
    int32_t whole = -1, surest = first;
    rectangle bounds = bounds_of(&boxes[first]);
    for (int32_t i = first; i >= 0; i = boxes[i].next) {
        const rectangle piece = bounds_of(&boxes[i]);
        for (int side = 0; side < 4; ++side)
            bounds.side[side] = (side < 2 ? smaller : larger)(bounds.side[side], piece.side[side]);
        if (boxes[i].score > boxes[surest].score) surest = i;
        if (!is_cut(frame, &boxes[i]) && (whole < 0 || boxes[i].score > boxes[whole].score)) whole = i;
    }
    boxes[first] = boxes[whole < 0 ? surest : whole];
    if (whole < 0) set_bounds(&boxes[first], bounds);
}

uint32_t spikedet_merge_tiles(const spikedet_frame *frame, spikedet_box *boxes, uint32_t count) {
    if (spikedet_tiles(frame->model, frame->image_size[0], frame->image_size[1]) == 1) return count;
    for (uint32_t i = 0; i < count; ++i) boxes[i].first = (int32_t)i, boxes[i].next = -1;
    for (uint32_t later = 0; later < count; later = end_of_tile(boxes, later, count))
        for (uint32_t earlier = 0; earlier < later; earlier = end_of_tile(boxes, earlier, count)) {
            const rectangle strip = shared(region_of(frame, boxes[later].tile), region_of(frame, boxes[earlier].tile));
            while (area(strip) > 0 && join_surest(boxes, later, earlier, count, strip)) continue;
        }
    for (int32_t i = 0; i < (int32_t)count; ++i)
        if (boxes[i].first == i) combine(frame, boxes, i);
    uint32_t objects = 0;
    for (uint32_t i = 0; i < count; ++i) {
        const spikedet_box box = boxes[i];
        if (box.first != (int32_t)i) continue;
        uint32_t at = objects++;
        for (; at && boxes[at - 1].score < box.score; --at) boxes[at] = boxes[at - 1];
        boxes[at] = box;
    }
    return objects;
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
