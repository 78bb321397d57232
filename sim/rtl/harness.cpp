// Runs one program on the Verilated core, against the memory that the simulator's cycles are exact for.
//
//   harness BASE LATENCY INTERVAL CYCLE_LIMIT SEED [FIRST_CYCLE LAST_CYCLE]
//
// It works in the current folder: "memory" is changed in place, and "issues", "firings", "fired", "registers" and
// "waveform.vcd" are written. Cycles count from the start command, and go to standard output now and then.
// The constants REGISTER_* come from the register map and stand before this text.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

#include "Vtop.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

namespace harness {

constexpr unsigned BUS_BYTES = sizeof(Vtop::m_axi_rdata);
constexpr unsigned OKAY = 0, DECERR = 3, PAGE_BYTES = 4096;
constexpr int64_t PROGRESS_CYCLES = 1 << 17, REGISTER_PATIENCE = 100;

[[noreturn]] void fail(const char* what) {
    fprintf(stderr, "%s\n", what);
    exit(1);
}

class File {
    FILE* const stream;

public:
    File(const char* name, const char* mode) : stream{fopen(name, mode)} {
        if (!stream) fail("cannot open a scratch file");
    }
    ~File() {
        if (ferror(stream) || fclose(stream)) fail("cannot write a scratch file; is the disk full?");
    }
    void write(const void* bytes, size_t count) { fwrite(bytes, 1, count, stream); }
    void write(int64_t value) { write(&value, sizeof value); }
    std::vector<uint8_t> read() {
        fseek(stream, 0, SEEK_END);
        std::vector<uint8_t> bytes(ftell(stream));
        rewind(stream);
        if (fread(bytes.data(), 1, bytes.size(), stream) != bytes.size()) fail("cannot read a scratch file");
        return bytes;
    }
};

class Memory {
    struct Burst {
        uint32_t address;
        unsigned beats;
        int64_t cycle;
        unsigned response = OKAY;
    };
    struct Beat {
        uint8_t data[BUS_BYTES];
        uint64_t strobes;
        bool last;
    };
    const uint32_t base;
    const int64_t latency, interval;
    std::deque<Burst> reads, writes, responses;
    std::deque<Beat> beats;
    int64_t last_read = 0, offered = 0;

    static Burst checked(Burst burst) {
        if (burst.address % PAGE_BYTES + burst.beats * BUS_BYTES > PAGE_BYTES) fail("a burst crosses a 4 KB boundary");
        return burst;
    }

    uint8_t* find(uint32_t address) {
        const uint64_t offset = uint32_t(address - base);
        return offset + BUS_BYTES <= bytes.size() ? &bytes[offset] : nullptr;
    }

public:
    std::vector<uint8_t> bytes;

    Memory(uint32_t base, int64_t latency, int64_t interval) : base{base}, latency{latency}, interval{interval} {}

    void drive(Vtop& core, int64_t cycle) {
        core.m_axi_arready = core.m_axi_awready = 1;
        core.m_axi_rid = core.m_axi_bid = 0;
        core.m_axi_wready = offered + 1 >= interval;
        core.m_axi_rvalid = !reads.empty() && cycle >= std::max(reads.front().cycle + latency, last_read) + interval;
        if (core.m_axi_rvalid) {
            const uint8_t* data = find(reads.front().address);
            if (data) memcpy(&core.m_axi_rdata, data, BUS_BYTES);
            core.m_axi_rresp = data ? OKAY : DECERR;
            core.m_axi_rlast = reads.front().beats == 1;
        }
        core.m_axi_bvalid = !responses.empty() && cycle >= responses.front().cycle + latency;
        if (core.m_axi_bvalid) core.m_axi_bresp = responses.front().response;
    }

    void sample(const Vtop& core, int64_t cycle) {
        if (core.m_axi_rvalid && core.m_axi_rready) {
            last_read = cycle;
            reads.front().address += BUS_BYTES;
            if (!--reads.front().beats) reads.pop_front();
        }
        if (core.m_axi_bvalid && core.m_axi_bready) responses.pop_front();
        if (core.m_axi_arvalid) reads.push_back(checked({core.m_axi_araddr, core.m_axi_arlen + 1u, cycle}));
        if (core.m_axi_awvalid) writes.push_back(checked({core.m_axi_awaddr, core.m_axi_awlen + 1u, cycle}));
        offered = core.m_axi_wvalid && !core.m_axi_wready ? offered + 1 : 0;
        if (core.m_axi_wvalid && core.m_axi_wready) {
            beats.push_back({{}, core.m_axi_wstrb, core.m_axi_wlast != 0});
            memcpy(beats.back().data, &core.m_axi_wdata, BUS_BYTES);
        }
        for (; !writes.empty() && !beats.empty(); beats.pop_front()) {
            Burst& burst = writes.front();
            if (beats.front().last != (burst.beats == 1)) fail("wlast disagrees with awlen");
            uint8_t* data = find(burst.address);
            if (!data) burst.response = DECERR;
            for (unsigned i = 0; data && i < BUS_BYTES; ++i)
                if (beats.front().strobes >> i & 1) data[i] = beats.front().data[i];
            burst.address += BUS_BYTES;
            if (--burst.beats) continue;
            responses.push_back({0, 0, cycle, burst.response});
            writes.pop_front();
        }
    }
};

class Bench {
    Memory& memory;
    File issues{"issues", "wb"}, firings{"firings", "wb"}, fired{"fired", "wb"};
    int64_t fired_bytes = 0;
#if VM_TRACE
    VerilatedVcdC waveform;
#endif

    void evaluate(bool clock) {
        core.clk = clock;
        core.eval();
#if VM_TRACE
        // Cycle c is shown from 10·c ns on, at the rising edge that begins it.
        const uint64_t time = 10 * cycle + (clock ? 0 : 5);
        if (started && cycle >= first_shown && cycle <= last_shown) waveform.dump(time);
#endif
    }

    void settle() {
        memory.drive(core, cycle);
        evaluate(false);
    }

    void rise() {
        memory.sample(core, cycle);
        if (core.trace_issue) issues.write(cycle);
        if (core.trace_count) {
            fired.write(&core.trace_data, core.trace_count);
            firings.write(cycle);
            firings.write(fired_bytes += core.trace_count);
        }
        ++cycle;
        evaluate(true);
    }

    // Runs until the response of a register access, lowering each request when it is taken.
    uint32_t complete_access() {
        for (int waited = 0; waited < REGISTER_PATIENCE; ++waited) {
            settle();
            const bool aw = core.s_axi_awready, w = core.s_axi_wready, ar = core.s_axi_arready;
            const bool answered = core.s_axi_bvalid || core.s_axi_rvalid;
            const uint32_t data = core.s_axi_rdata;
            rise();
            if (aw) core.s_axi_awvalid = 0;
            if (w) core.s_axi_wvalid = 0;
            if (ar) core.s_axi_arvalid = 0;
            if (answered) return data;
        }
        fail("the core does not answer on its AXI4-Lite port");
    }

public:
    Vtop core;
    bool started = false;
    int64_t cycle = 0, first_shown = 0, last_shown = -1;

    explicit Bench(Memory& memory) : memory{memory} {
#if VM_TRACE
        Verilated::traceEverOn(true);
        core.trace(&waveform, 99);
        waveform.open("waveform.vcd");
#endif
        core.s_axi_awvalid = core.s_axi_wvalid = core.s_axi_arvalid = 0;
        core.s_axi_bready = core.s_axi_rready = 1;
        core.rst = 1;
        settle();
        evaluate(true);
        core.rst = 0;
    }
#if VM_TRACE
    ~Bench() { waveform.close(); }
#endif

    void step() {
        settle();
        rise();
    }

    void write_register(unsigned offset, uint32_t value) {
        core.s_axi_awaddr = offset;
        core.s_axi_wdata = value;
        core.s_axi_wstrb = 0xF;
        core.s_axi_awvalid = core.s_axi_wvalid = 1;
        complete_access();
    }

    uint32_t read_register(unsigned offset) {
        core.s_axi_araddr = offset;
        core.s_axi_arvalid = 1;
        return complete_access();
    }
};

}  // namespace harness

int main(int count, char** arguments) {
    using namespace harness;
    const auto number = [&](int index) { return index < count ? strtoll(arguments[index], nullptr, 10) : -1; };
    const int64_t base = number(1), cycle_limit = number(4);
    Verilated::threadContextp()->threads(1);
    Verilated::randReset(2);  // every register and RAM starts at random
    Verilated::randSeed(number(5));

    Memory memory(base, number(2), number(3));
    memory.bytes = File("memory", "rb").read();
    Bench bench(memory);
    bench.first_shown = number(6);
    bench.last_shown = number(7);
    bench.write_register(REGISTER_BASE, base);
    bench.cycle = 0;
    bench.started = true;
    bench.write_register(REGISTER_CONTROL, 1);
    while (!bench.core.irq && bench.cycle < cycle_limit) {
        bench.step();
        if (bench.cycle % PROGRESS_CYCLES == 0) {
            printf("%lld\n", static_cast<long long>(bench.cycle));
            fflush(stdout);  // this also ends a run whose parent has gone
        }
    }

    File registers("registers", "wb");
    for (unsigned offset = 0; offset < REGISTER_END; offset += 4) {
        const uint32_t value = bench.read_register(offset);
        registers.write(&value, sizeof value);
    }
    File("memory", "wb").write(memory.bytes.data(), memory.bytes.size());
}
