// A board for examples/bare_metal/camera.c: the Verilated core, behind a cache that nothing keeps coherent. The RTL
// back end's harness, the runtime and the example stand before it. It reads images of 20 × 16 from "pixels".

constexpr uint32_t BUS_ADDRESS = 0x20003000, SPARE = 0x10000, WIDTH = 20, HEIGHT = 16;
harness::Memory dram(BUS_ADDRESS, 5, 1);
std::vector<uint8_t> cache(2 * SPARE, 0xA5), pixels;
size_t taken = 0;

int next_image(spikedet_image* image) {
    if (taken == pixels.size()) return 0;
    *image = {&pixels[taken], WIDTH, HEIGHT, 1, 1, WIDTH, 0};
    return taken += WIDTH * HEIGHT;
}

void report(const spikedet_box* boxes, uint32_t count) {
    for (const spikedet_box* box = boxes; box < boxes + count; ++box)
        printf("%f %f %f %f %f ", box->x1, box->y1, box->x2, box->y2, box->score);
    puts("");
}

uint32_t read_word(void* bench, uint32_t offset) {
    if (static_cast<harness::Bench*>(bench)->cycle > 1000000) harness::fail("the example never ends");
    return static_cast<harness::Bench*>(bench)->read_register(offset);
}
void write_word(void* bench, uint32_t offset, uint32_t value) {
    static_cast<harness::Bench*>(bench)->write_register(offset, value);
}
uint8_t* behind(void* cached) { return dram.bytes.data() + (static_cast<uint8_t*>(cached) - cache.data()); }
void flush_cache(void*, void* start, uint32_t bytes) { memcpy(behind(start), start, bytes); }
void invalidate_cache(void*, void* start, uint32_t bytes) { memcpy(start, behind(start), bytes); }

int main() {
    dram.bytes.resize(cache.size());
    pixels = harness::File("pixels", "rb").read();
    const std::vector<uint8_t> image = harness::File("host/spikedet_net.bin", "rb").read();
    harness::Bench bench(dram);
    const spikedet_platform platform = {&bench, read_word, write_word, flush_cache, invalidate_cache};
    spikedet_session session;
    if (spikedet_load(&session, &platform, &spikedet_net_program, cache.data(), BUS_ADDRESS, image.data())) return 1;

    if (spikedet_start(&session, &session.frame) || spikedet_poll(&session) != 1) return 2;
    if (spikedet_start(&session, &session.frame) != SPIKEDET_BUSY) return 3;
    spikedet_abort(&session);
    if (session.status != SPIKEDET_STATUS_ABORTED || spikedet_poll(&session) != SPIKEDET_STOPPED) return 4;
    return watch(&session, &cache[SPARE], BUS_ADDRESS + SPARE, 0.25f);
}
