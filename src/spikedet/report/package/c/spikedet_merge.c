/* Merging the boxes of overlapping tiles. */
#include "spikedet_internal.h"

enum { CUT_MARGIN = 6 };
#define SAME_OBJECT_IOU 0.4f

static rectangle region_of(const spikedet_frame *frame, uint32_t tile) {
    rectangle region;
    for (int axis = 0; axis < 2; ++axis) {
        const uint32_t start =
            spikedet_tile_start(frame->model, axis, frame->image_size[axis], tile_index(frame, axis, tile));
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
