// A board: its FPGA in Verilator, its SDRAM, and the host's end of its serial pins.
//
//   harness PERIOD_NS CYCLES_PER_BIT SILENCE_CYCLES CHIP... < requests > replies
//
// A request is a letter and a 32-bit count. Time passes only within R and B.
//   P n, bytes   put them at the start of the SDRAM
//   W n, bytes   queue them for the serial line
//   R n          wait for n bytes, or for silence on both lines; the reply is their count, and the bytes
//   B 0          press the reset button, which loses the SDRAM's contents
// sdram_model.h stands before this text.

#include <algorithm>
#include <deque>
#include <memory>

#include "Vtop.h"
#include "verilated.h"

class Serial {
    const double cycles_per_bit;
    double sending = -1, receiving = -1;  // cycles into a frame, or negative between frames
    unsigned frame = 0, bits = 0;

public:
    std::deque<uint8_t> outgoing, incoming;

    explicit Serial(double cycles_per_bit) : cycles_per_bit{cycles_per_bit} {}
    bool silent() const { return outgoing.empty() && receiving < 0; }

    bool send() {
        if (outgoing.empty()) return true;
        const bool level = (outgoing.front() << 1 | 1 << 9) >> int(++sending / cycles_per_bit) & 1;
        if (sending + 1 >= 10 * cycles_per_bit) {
            outgoing.pop_front();
            sending -= 10 * cycles_per_bit;
        }
        return level;
    }

    void receive(bool level) {
        if (receiving < 0 && level) return;
        if (++receiving < (bits + 0.5) * cycles_per_bit - 0.5) return;
        frame |= level << bits;
        if (++bits < 10) return;
        if (!level) fail("the board sent a byte with no stop bit");
        incoming.push_back(frame >> 1);
        receiving = -1;
        frame = bits = 0;
    }
};

int main(int, char** arguments) {
    const auto number = [&] { return atof(*++arguments); };
    const double period = number(), cycles_per_bit = number(), silence_cycles = number();
    Chip chip;
    for (double* figure = &chip.row_bits; figure <= &chip.power_up; ++figure) *figure = number();
    Verilated::threadContextp()->threads(1);
    Verilated::randReset(2);  // every RAM word starts at random
    Verilated::randSeed(1);

    Vtop board;
    Serial serial(cycles_per_bit);
    std::unique_ptr<SdramModel> sdram;
    const auto cycle = [&] {
        board.rx = serial.send();
        for (const bool level : {true, false}) {
            const bool was_high = board.sdram_clk;
            board.clock = level;
            board.eval();
            if (!sdram || was_high || !board.sdram_clk) continue;
            sdram->clock({bool(board.cke), bool(board.cs_n), bool(board.ras_n), bool(board.cas_n), bool(board.we_n),
                          bool(board.dq_floats), board.ba, board.a, board.dqm, board.dq_from_fpga});
            board.chip_drives = sdram->drives;
            board.dq_from_chip = sdram->data;
        }
        if (sdram) serial.receive(board.tx);
    };
    const auto start_up = [&](bool pressed) {
        sdram.reset();
        board.clock = board.chip_drives = 0;
        board.button = pressed;
        for (int i = 0; i < 6; ++i) cycle();
        board.button = 0;
        sdram = std::make_unique<SdramModel>(chip, period);
        for (double waited = 0; !board.led; waited += period, cycle())
            if (waited > 10 * chip.power_up) fail("the board's LED does not light");
    };
    start_up(false);

    uint32_t count;
    for (int letter; (letter = getchar()) != EOF && fread(&count, sizeof count, 1, stdin);) {
        if (letter == 'P' && fread(sdram->words.data(), 1, count, stdin) != count) break;
        if (letter == 'B') start_up(true);
        for (; letter == 'W' && count; --count) serial.outgoing.push_back(getchar());
        if (letter != 'R') continue;
        for (int64_t quiet = 0; serial.incoming.size() < count && quiet < silence_cycles; cycle())
            quiet = serial.silent() ? quiet + 1 : 0;
        count = std::min<size_t>(count, serial.incoming.size());
        fwrite(&count, sizeof count, 1, stdout);
        for (; count; --count, serial.incoming.pop_front()) putchar(serial.incoming.front());
        fflush(stdout);
    }
}
