// A platform for examples/bare_metal/run_frame.c: the Verilated core, behind a cache that nothing keeps coherent.
// It reads "model.bin" and "frames", and writes "outputs". The RTL back end's harness and the example stand before it.

constexpr uint32_t BUS_ADDRESS = 0x20003000;
harness::Memory dram(BUS_ADDRESS, 5, 1);
harness::Bench* bench;

uint32_t platform_read_register(uint32_t offset) {
    if (bench->cycle > 1000000) harness::fail("the example never ends");
    return bench->read_register(offset);
}
void platform_write_register(uint32_t offset, uint32_t value) { bench->write_register(offset, value); }
void platform_flush_cache(void* start, uint32_t bytes) { memcpy(dram.bytes.data(), start, bytes); }
void platform_invalidate_cache(void* start, uint32_t bytes) { memcpy(start, dram.bytes.data(), bytes); }

int main() {
    using harness::File;
    dram.bytes.resize(SPIKEDET_MEMORY_BYTES);
    std::vector<uint8_t> cache(SPIKEDET_MEMORY_BYTES, 0xA5), frames = File("frames", "rb").read();
    harness::Bench ours(dram);
    bench = &ours;
    if (!spikedet_load(cache.data(), BUS_ADDRESS, File("model.bin", "rb").read().data())) return 1;

    File outputs("outputs", "wb");
    const spikedet_tensor& input = spikedet_inputs[0];
    for (size_t at = 0; at < frames.size(); at += sizeof(float) * input.channels * input.height * input.width) {
        spikedet_set_input(cache.data(), &input, reinterpret_cast<float*>(&frames[at]));
        if (spikedet_run(cache.data()) != SPIKEDET_STATUS_DONE) return 2;
        for (const spikedet_tensor& output : spikedet_outputs)
            for (uint32_t c = 0; c < output.channels; ++c)
                for (uint32_t y = 0; y < output.height; ++y)
                    for (uint32_t x = 0; x < output.width; ++x) {
                        const float value = spikedet_output(cache.data(), &output, c, y, x);
                        outputs.write(&value, sizeof value);
                    }
    }
    printf("%s", spikedet_outputs[0].name);
}
