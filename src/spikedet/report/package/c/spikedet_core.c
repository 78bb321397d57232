/* Loading a model, and starting and finishing its frames. */
#include "spikedet_internal.h"

enum { START = 1, ABORT = 2 }; /* These are CONTROL's bits. */

static uint32_t read_register(const spikedet_session *session, uint32_t offset) {
    return session->platform.read_register(session->platform.context, offset);
}

static void write_register(const spikedet_session *session, uint32_t offset, uint32_t value) {
    session->platform.write_register(session->platform.context, offset, value);
}

static void flush(const spikedet_session *session, uint8_t *start, uint32_t bytes) {
    if (session->platform.flush_cache) session->platform.flush_cache(session->platform.context, start, bytes);
}

static void clear_frame(spikedet_frame *frame, const spikedet_model *model, uint8_t *inputs, uint8_t *outputs) {
    const spikedet_frame whole = {model,  inputs, outputs, 0, 0, 0, {frame_side(model, 0), frame_side(model, 1)},
                                  {0, 0}, {1, 1}};
    *frame = whole;
}

int spikedet_load(spikedet_session *session, const spikedet_platform *platform, const spikedet_model *model,
                  uint8_t *memory, uint32_t bus_address, const uint8_t *image) {
    session->platform = *platform;
    session->bus_address = bus_address;
    session->status = SPIKEDET_STATUS_IDLE;
    session->running = session->previous = 0;
    clear_frame(&session->frame, model, memory + model->inputs_offset, memory + model->outputs_offset);
    if (bus_address % SPIKEDET_ALIGNMENT) return SPIKEDET_BAD_ADDRESS;
    if (read_register(session, SPIKEDET_REGISTER_SIGNATURE) != model->signature) return SPIKEDET_WRONG_CORE;
    if (image != memory)
        for (uint32_t at = 0; at < model->image_bytes; ++at) memory[at] = image[at];
    flush(session, memory, model->memory_bytes); /* No dirty line may later fall on what the core has written. */
    return 0;
}

int spikedet_frame_at(spikedet_frame *frame, const spikedet_model *model, uint8_t *memory, uint32_t bus_address) {
    const uint32_t outputs = (model->inputs_bytes + SPIKEDET_ALIGNMENT - 1) / SPIKEDET_ALIGNMENT * SPIKEDET_ALIGNMENT;
    if (!bus_address || bus_address % SPIKEDET_ALIGNMENT) return SPIKEDET_BAD_ADDRESS;
    clear_frame(frame, model, memory, memory + outputs);
    frame->inputs_address = bus_address;
    frame->outputs_address = bus_address + outputs;
    return 0;
}

static uint32_t stored_value(const spikedet_tensor *input, uint32_t c, float real) {
    if (input->tie_origin) {
        const float shift = input->zero[c] - input->tie_origin[c], steps = real / input->scale[c] + shift;
        if (steps > -1e9f && steps < 1e9f) real = ((float)round_to_even(steps) - shift) * input->scale[c];
    }
    const float level = real / input->scale[c] + (input->zero[c] + 0.5f);
    return level >= (float)input->ceiling ? input->ceiling : level > 0 ? (uint32_t)level : 0;
}

void spikedet_set_floats(spikedet_frame *frame, const float *values) {
    const spikedet_model *model = frame->model;
    for (const spikedet_tensor *input = model->inputs; input < model->inputs + model->input_count; ++input) {
        const float *value = values;
        for (uint32_t c = 0; c < input->channels && input->state_from < 0; ++c)
            for (uint32_t y = 0; y < input->height; ++y)
                for (uint32_t x = 0; x < input->width; ++x)
                    store_value(input, input_pixel(frame, input, y, x), c, stored_value(input, c, *value++));
    }
}

/* A state's two tensors hold their values in one order. Where they have one scale too, a value is carried as it is. */
static void carry_state(const spikedet_frame *previous, const spikedet_frame *frame, const spikedet_tensor *input) {
    const spikedet_tensor *output = &frame->model->outputs[input->state_from];
    uint32_t from_c = 0, from_y = 0, from_x = 0;
    for (uint32_t c = 0; c < input->channels; ++c) {
        const uint32_t at_rest = stored_value(input, c, 0.0f);
        const int alike = input->channels == output->channels && input->scale[c] == output->scale[c] &&
                          input->zero[c] == output->zero[c];
        for (uint32_t y = 0; y < input->height; ++y)
            for (uint32_t x = 0; x < input->width; ++x) {
                uint32_t value = at_rest;
                if (previous) value = load_value(output, output_pixel(previous, output, from_y, from_x), from_c);
                if (previous && !alike) value = stored_value(input, c, real_value(output, from_c, value));
                store_value(input, input_pixel(frame, input, y, x), c, value < input->ceiling ? value : input->ceiling);
                if (++from_x == output->width) from_x = 0, ++from_y;
                if (from_y == output->height) from_y = 0, ++from_c;
            }
    }
}

int spikedet_start(spikedet_session *session, const spikedet_frame *frame) {
    const spikedet_model *model = session->frame.model;
    const uint32_t status = read_register(session, SPIKEDET_REGISTER_STATUS);
    if (frame->model != model) return SPIKEDET_WRONG_CORE;
    if (session->running || status == SPIKEDET_STATUS_RUNNING || status == SPIKEDET_STATUS_BUS_TIMEOUT)
        return SPIKEDET_BUSY;
    for (uint32_t index = 0; index < model->input_count; ++index)
        if (model->inputs[index].state_from >= 0) carry_state(session->previous, frame, &model->inputs[index]);
    flush(session, frame->inputs, model->inputs_bytes);
    flush(session, frame->outputs, model->outputs_bytes);
    write_register(session, SPIKEDET_REGISTER_BASE, session->bus_address);
    write_register(session, SPIKEDET_REGISTER_INPUTS, frame->inputs_address);
    write_register(session, SPIKEDET_REGISTER_OUTPUTS, frame->outputs_address);
    write_register(session, SPIKEDET_REGISTER_INTERRUPT, 1);
    session->running = frame;
    session->status = SPIKEDET_STATUS_RUNNING;
    write_register(session, SPIKEDET_REGISTER_CONTROL, START);
    return 0;
}

int spikedet_poll(spikedet_session *session) {
    const spikedet_frame *frame = session->running;
    if (frame) {
        if (!(read_register(session, SPIKEDET_REGISTER_INTERRUPT) & 1)) return 1;
        write_register(session, SPIKEDET_REGISTER_INTERRUPT, 1);
        session->status = read_register(session, SPIKEDET_REGISTER_STATUS);
        if (session->platform.invalidate_cache)
            session->platform.invalidate_cache(session->platform.context, frame->outputs, frame->model->outputs_bytes);
        session->previous = session->status == SPIKEDET_STATUS_DONE ? frame : 0;
        session->running = 0;
    }
    return session->status == SPIKEDET_STATUS_DONE ? 0 : SPIKEDET_STOPPED;
}

int spikedet_wait(spikedet_session *session) {
    int result;
    while ((result = spikedet_poll(session)) > 0) continue;
    return result;
}

void spikedet_abort(spikedet_session *session) {
    if (session->running) write_register(session, SPIKEDET_REGISTER_CONTROL, ABORT);
    spikedet_wait(session);
}

void spikedet_forget(spikedet_session *session) { session->previous = 0; }

int spikedet_run_tile(spikedet_session *session, const spikedet_image *image, uint32_t tile) {
    int result = session->running ? SPIKEDET_BUSY : spikedet_set_image(&session->frame, image, tile);
    if (!result) result = spikedet_start(session, &session->frame);
    return result ? result : spikedet_wait(session);
}

float spikedet_output_value(const spikedet_frame *frame, uint32_t output, uint32_t c, uint32_t y, uint32_t x) {
    const spikedet_tensor *tensor = &frame->model->outputs[output];
    return real_value(tensor, c, load_value(tensor, output_pixel(frame, tensor, y, x), c));
}
