/* Runs frames on the core from a processor with no operating system.
 *
 *   spikedet compile model.onnx -o model.spk --image model.bin     # writes model.h too
 *
 * Call spikedet_load once, and then for each frame spikedet_set_input, spikedet_run and spikedet_output.
 */
#include <string.h>

#include "model.h"

/* Your platform supplies these. The last two do nothing if the memory is uncached or coherent. */
uint32_t platform_read_register(uint32_t offset);
void platform_write_register(uint32_t offset, uint32_t value);
void platform_flush_cache(void *start, uint32_t bytes);
void platform_invalidate_cache(void *start, uint32_t bytes);

/* `memory` has SPIKEDET_MEMORY_BYTES, which the core sees at `bus_address`. `image` is model.bin. Returns 1 if done. */
int spikedet_load(uint8_t *memory, uint32_t bus_address, const uint8_t *image) {
    if (bus_address % SPIKEDET_ALIGNMENT) return 0;
    if (platform_read_register(SPIKEDET_REGISTER_SIGNATURE) != SPIKEDET_SIGNATURE) return 0;
    memcpy(memory, image, SPIKEDET_IMAGE_BYTES);
    platform_write_register(SPIKEDET_REGISTER_BASE, bus_address);
    return 1;
}

static uint32_t offset_of(const spikedet_tensor *tensor, uint32_t c, uint32_t y, uint32_t x, uint32_t byte) {
    return tensor->offset + y * tensor->row_step + (x * tensor->value_bytes + byte) * tensor->channels + c;
}

/* `frame` is channels x height x width, as the ONNX graph takes it. Call this for each of spikedet_inputs. */
void spikedet_set_input(uint8_t *memory, const spikedet_tensor *input, const float *frame) {
    for (uint32_t c = 0; c < input->channels; ++c)
        for (uint32_t y = 0; y < input->height; ++y)
            for (uint32_t x = 0; x < input->width; ++x) {
                const float level = *frame++ / input->scale[c] + (input->zero[c] + 0.5f);
                const uint32_t value = level >= input->ceiling ? input->ceiling : level > 0 ? (uint32_t)level : 0;
                for (uint32_t byte = 0; byte < input->value_bytes; ++byte)
                    memory[offset_of(input, c, y, x, byte)] = (uint8_t)(value >> 8 * byte);
            }
}

/* Returns SPIKEDET_STATUS_DONE, or why the core stopped. */
uint32_t spikedet_run(uint8_t *memory) {
    platform_flush_cache(memory, SPIKEDET_MEMORY_BYTES);
    platform_write_register(SPIKEDET_REGISTER_INTERRUPT, 1);
    platform_write_register(SPIKEDET_REGISTER_CONTROL, 1);
    while (!(platform_read_register(SPIKEDET_REGISTER_INTERRUPT) & 1)) {
        /* or sleep until irq */
    }
    platform_invalidate_cache(memory, SPIKEDET_MEMORY_BYTES);
    return platform_read_register(SPIKEDET_REGISTER_STATUS);
}

float spikedet_output(const uint8_t *memory, const spikedet_tensor *output, uint32_t c, uint32_t y, uint32_t x) {
    uint32_t value = 0;
    for (uint32_t byte = 0; byte < output->value_bytes; ++byte)
        value |= (uint32_t)memory[offset_of(output, c, y, x, byte)] << 8 * byte;
    return ((float)value - output->zero[c]) * output->scale[c];
}
