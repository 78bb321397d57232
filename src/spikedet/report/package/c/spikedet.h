/* The runtime: from a camera's bytes to boxes, labels or masks. It is C99, allocates nothing, keeps no state of its
 * own and needs no library. Floating point is used for a box, a class or a row, and never for each pixel of an image.
 *
 * A function that can fail returns one of the negative numbers below.
 */
#ifndef SPIKEDET_H
#define SPIKEDET_H

#include "spikedet_registers.h"
#include "spikedet_types.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SPIKEDET_BAD_ADDRESS = -1, /* A bus address is no multiple of SPIKEDET_ALIGNMENT, or a frame's is 0. */
    SPIKEDET_WRONG_CORE = -2,  /* The model was compiled for another target. */
    SPIKEDET_BUSY = -3,        /* The core is running, or needs a reset after BUS_TIMEOUT. */
    SPIKEDET_STOPPED = -4,     /* The core did not finish the frame. `status` in the session says why. */
    SPIKEDET_BAD_IMAGE = -5,   /* The model takes no such image, or the image has no such tile. */
    SPIKEDET_WRONG_TASK = -6,  /* The model gives no such result. */
    SPIKEDET_NO_ROOM = -7      /* There are more boxes than your array holds. */
};

#define SPIKEDET_MAX_SIDE 32767u /* of an image */
#define SPIKEDET_MAX_BOXES 300u  /* of one tile */

/* The last two functions may be null if the memory is uncached or coherent. `write_register` must not let its write
 * overtake earlier writes to memory. */
typedef struct {
    void *context;
    uint32_t (*read_register)(void *context, uint32_t offset);
    void (*write_register)(void *context, uint32_t offset, uint32_t value);
    void (*flush_cache)(void *context, void *start, uint32_t bytes);
    void (*invalidate_cache)(void *context, void *start, uint32_t bytes);
} spikedet_platform;

/* Grey is one channel, and RGB or BGR three. For RGBA give pixel_bytes 4, and for the grey of YUYV give it 2. */
typedef struct {
    const uint8_t *pixels;
    uint32_t width, height, channels, pixel_bytes, row_bytes, bgr;
} spikedet_image;

/* The inputs and outputs of one run. The image's point p lies at p * scale + offset in it; index 0 is x, and 1 is y. */
typedef struct {
    const spikedet_model *model;
    uint8_t *inputs, *outputs;
    uint32_t inputs_address, outputs_address;
    uint32_t tile, image_size[2];
    int32_t offset[2];
    double scale[2];
} spikedet_frame;

/* One model in memory. Several sessions may take turns on one core. */
typedef struct {
    spikedet_platform platform;
    uint32_t bus_address, status;
    spikedet_frame frame; /* This one lies within the model's own memory. */
    const spikedet_frame *running, *previous;
} spikedet_session;

typedef struct {
    float x1, y1, x2, y2, score; /* in the image's pixels */
    uint32_t class_number, tile;
    int32_t first, next; /* Only the merging of tiles uses these. */
} spikedet_box;

typedef struct {
    uint32_t class_number;
    float score;
} spikedet_label;

/* `memory` has the model's MEMORY_BYTES, which the core sees at `bus_address`. `image` is the model's .bin file; it may
 * already lie at `memory`. */
int spikedet_load(spikedet_session *session, const spikedet_platform *platform, const spikedet_model *model,
                  uint8_t *memory, uint32_t bus_address, const uint8_t *image);

/* Each of these runs every tile of an image, and waits for the result. */

/* Returns the number of boxes, of which the surest come first. `spikedet run` shows those from a confidence of 0.25. */
int spikedet_detect(spikedet_session *session, const spikedet_image *image, float confidence, spikedet_box *boxes,
                    uint32_t room);
/* `sums` has room for the model's classes. Returns the number of labels, of which the likeliest come first. */
int spikedet_classify(spikedet_session *session, const spikedet_image *image, float *sums, spikedet_label *labels,
                      uint32_t room);
/* `mask` gets a class number for each pixel of the image, row after row. */
int spikedet_segment(spikedet_session *session, const spikedet_image *image, uint8_t *mask);

/* These are the same in steps, so that the processor can fill one frame and read another while the core runs. */

/* Make a further frame in the model's FRAME_BYTES of memory. */
int spikedet_frame_at(spikedet_frame *frame, const spikedet_model *model, uint8_t *memory, uint32_t bus_address);
/* This is 1 unless the model works at native resolution and the image is larger than its frame. */
uint32_t spikedet_tiles(const spikedet_model *model, uint32_t width, uint32_t height);
int spikedet_set_image(spikedet_frame *frame, const spikedet_image *image, uint32_t tile);
/* This is for inputs that are not images. `values` is channels x height x width. */
void spikedet_set_floats(spikedet_frame *frame, const float *values);

/* This returns at once. A model with state goes on from the session's last frame, whose outputs must still be there. */
int spikedet_start(spikedet_session *session, const spikedet_frame *frame);
/* Returns 1 while the core runs, and 0 once the frame is done. It clears `irq`, so an interrupt's handler can call it.
 */
int spikedet_poll(spikedet_session *session);
int spikedet_wait(spikedet_session *session);
/* Stop the running frame, and wait until the core has let go of the memory. */
void spikedet_abort(spikedet_session *session);
/* Have the next frame begin a new recording. */
void spikedet_forget(spikedet_session *session);

/* Returns the number of the frame's boxes. Collect those of all tiles in one array, in the tiles' order, and merge. */
int spikedet_boxes(const spikedet_frame *frame, float confidence, spikedet_box *boxes, uint32_t room);
/* Join the boxes that several tiles gave for one object, and return how many remain. `frame` is any of the image's. */
uint32_t spikedet_merge_tiles(const spikedet_frame *frame, spikedet_box *boxes, uint32_t count);
/* Add a frame's vector to `sums`, which start at zero for each image or recording. */
int spikedet_add_votes(const spikedet_frame *frame, float *sums);
uint32_t spikedet_rank(const spikedet_model *model, const float *sums, spikedet_label *labels, uint32_t room);
/* Fill the frame's part of the image's mask. */
int spikedet_mask(const spikedet_frame *frame, uint8_t *mask);
float spikedet_output_value(const spikedet_frame *frame, uint32_t output, uint32_t c, uint32_t y, uint32_t x);

#ifdef __cplusplus
}
#endif
#endif
