/* The runtime as a library for ctypes, before a core that is a Python function. */
#include "spikedet.h"
#include "model.h"

spikedet_session session;
uint8_t memory[MODEL_MEMORY_BYTES];
static void (*run_core)(void);
static uint32_t registers[64];

static uint32_t read_register(void *context, uint32_t offset) { return ((uint32_t *)context)[offset / 4]; }

static void write_register(void *context, uint32_t offset, uint32_t value) {
    ((uint32_t *)context)[offset / 4] = offset == SPIKEDET_REGISTER_INTERRUPT ? 0 : value;
    if (offset != SPIKEDET_REGISTER_CONTROL) return;
    run_core();
    registers[SPIKEDET_REGISTER_STATUS / 4] = SPIKEDET_STATUS_DONE;
    registers[SPIKEDET_REGISTER_INTERRUPT / 4] = 1;
}

int load(void (*core)(void), uint32_t signature, uint32_t bus_address) {
    const spikedet_platform platform = {registers, read_register, write_register, 0, 0};
    run_core = core;
    registers[SPIKEDET_REGISTER_SIGNATURE / 4] = signature;
    return spikedet_load(&session, &platform, &model_program, memory, bus_address, memory);
}

int run_floats(const float *values) {
    spikedet_set_floats(&session.frame, values);
    return spikedet_start(&session, &session.frame) || spikedet_wait(&session);
}

float output(uint32_t number, uint32_t c) { return spikedet_output_value(&session.frame, number, c, 0, 0); }
const char *name(uint32_t number) { return model_program.names[number]; }
