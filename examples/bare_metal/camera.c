/* Finds objects in a camera's images on a processor with no operating system, and keeps the core busy meanwhile.
 *
 *   spikedet package model.spk image.jpg -o package
 *   cc -I package/host camera.c package/host/spikedet_*.c your_board.c
 *
 * There are two frames. While the core runs one tile, the processor reads the boxes of the one before and prepares the
 * one after.
 */
#include "spikedet.h"
#include "spikedet_net.h"

enum { MOST_BOXES = 1000 };

/* Your board supplies these. `next_image` returns 0 when there are no more, and may reuse its pixels in each call. */
int next_image(spikedet_image *image);
void report(const spikedet_box *boxes, uint32_t count);

static spikedet_box boxes[MOST_BOXES];
static uint32_t count;

/* Collect a finished tile's boxes, and report them after an image's last tile. */
static int collect(const spikedet_frame *frame, float confidence) {
    if (!frame->tile) count = 0;
    const int found = spikedet_boxes(frame, confidence, boxes + count, MOST_BOXES - count);
    if (found < 0) return found;
    count += (uint32_t)found;
    if (frame->tile + 1 == spikedet_tiles(frame->model, frame->image_size[0], frame->image_size[1]))
        report(boxes, spikedet_merge_tiles(frame, boxes, count));
    return 0;
}

/* `session` comes from spikedet_load. `spare` has SPIKEDET_NET_FRAME_BYTES, which the core sees at `spare_address`. */
int watch(spikedet_session *session, uint8_t *spare, uint32_t spare_address, float confidence) {
    spikedet_frame second, *next = &session->frame, *running = 0;
    spikedet_image image;
    int error = spikedet_frame_at(&second, &spikedet_net_program, spare, spare_address);
    while (!error && next_image(&image))
        for (uint32_t tile = 0; !error && tile < spikedet_tiles(next->model, image.width, image.height); ++tile) {
            spikedet_frame *const finished = running;
            error = spikedet_set_image(next, &image, tile);
            if (!error && running) error = spikedet_wait(session);
            if (!error) error = spikedet_start(session, running = next);
            if (!error && finished) error = collect(finished, confidence);
            next = next == &second ? &session->frame : &second;
        }
    if (!error && running) error = spikedet_wait(session);
    if (!error && running) error = collect(running, confidence);
    spikedet_abort(session); /* After an error, the core may still be using `second`. */
    spikedet_forget(session);
    return error;
}
