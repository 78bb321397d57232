// An SDR SDRAM of four banks and 16 bits, which stops the simulation at the first breach of its data sheet.
// It knows bursts of four at a CAS latency of 3, each left to finish, and refuses any other use.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

[[noreturn]] void fail(const char* what) {
    fprintf(stderr, "%s\n", what);
    exit(1);
}

struct Chip {
    double row_bits, column_bits, rc, rfc, rcd, rp, rrd, mrd, ras, ras_max, wr, refi, power_up;  // times in ns
};

struct SdramPins {
    bool cke, cs_n, ras_n, cas_n, we_n, dq_floats;
    unsigned ba, a, dqm, dq;
};

class SdramModel {
    enum Command { SET_MODE, REFRESH, PRECHARGE, ACTIVATE, WRITE, READ, TERMINATE, NOP };
    static constexpr int BURST = 4, LATENCY = 3, SLOTS = 16, A10 = 1 << 10;
    static constexpr int POWER_UP_REFRESHES = 8, LATE_REFRESHES = 2;
    static constexpr double LONG_AGO = -1e18, ROUNDING = 1e-3;

    struct Bank {
        bool open = true;  // unknown until the first PRECHARGE
        size_t row = 0;
        double activated = LONG_AGO, precharged = LONG_AGO, written = LONG_AGO, burst_ends = LONG_AGO;
    };
    struct Slot {  // what the data pins carry at one edge
        Command command = NOP;
        size_t word = 0;
        unsigned masked = 0;
    };

    const Chip chip;
    const double period;
    Bank banks[4];
    Slot slots[SLOTS];
    int64_t edge = 0, refreshes = 0, late_refreshes_from = 0;
    double now = 0, activated = LONG_AGO, refreshed = LONG_AGO, mode_set = LONG_AGO, burst_ends = LONG_AGO;
    bool awake = false;

    void require(bool holds, const char* rule) const {
        if (holds) return;
        fprintf(stderr, "at %.0f ns the SDRAM's data sheet is broken: ", now);
        fail(rule);
    }
    void since(double then, double least, const char* rule) const { require(now - then >= least - ROUNDING, rule); }

    void require_all_closed() const {
        for (const Bank& bank : banks) {
            require(!bank.open, "REFRESH or SET_MODE with a row open");
            since(bank.precharged, chip.rp, "tRP");
        }
    }

    void precharge(Bank& bank) {
        if (!bank.open) return;
        since(bank.activated, chip.ras, "tRAS");
        since(bank.written, chip.wr, "tWR");
        since(bank.burst_ends, 0, "PRECHARGE cuts a burst short");
        bank.open = false;
        bank.precharged = now;
    }

    void start_burst(Command command, const SdramPins& pins) {
        Bank& bank = banks[pins.ba];
        require(awake && bank.open, "READ or WRITE with no row open");
        require(!(pins.a & A10), "auto precharge is not modelled");
        since(bank.activated, chip.rcd, "tRCD");
        since(burst_ends, 0, "a burst cuts another short");
        burst_ends = bank.burst_ends = now + BURST * period;
        if (command == WRITE) bank.written = now + (BURST - 1) * period;
        const size_t columns = size_t{1} << int(chip.column_bits), column = pins.a % columns;
        for (int i = 0; i < BURST; ++i) {
            Slot& slot = slots[(edge + i + (command == READ ? LATENCY : 0)) % SLOTS];
            require(slot.command == NOP, "a WRITE meets read data");
            slot.command = command;
            slot.word = (bank.row * 4 + pins.ba) * columns + column / BURST * BURST + (column + i) % BURST;
        }
    }

    void obey(Command command, const SdramPins& pins) {
        since(0, chip.power_up, "a command before the pause of power-up is over");
        since(refreshed, chip.rfc, "tRFC");
        since(mode_set, chip.mrd, "tMRD");
        Bank& bank = banks[pins.ba];
        switch (command) {
            case SET_MODE:
                require_all_closed();
                require(refreshes >= POWER_UP_REFRESHES, "SET_MODE before the refreshes of power-up");
                require(pins.a == (LATENCY << 4 | 2) && !pins.ba, "a mode that is not modelled");
                awake = true;
                mode_set = now;
                late_refreshes_from = refreshes;
                return;
            case REFRESH:
                require_all_closed();
                refreshed = now;
                ++refreshes;
                return;
            case PRECHARGE:
                for (Bank& each : banks)
                    if (pins.a & A10 || &each == &bank) precharge(each);
                return;
            case ACTIVATE:
                require(awake && !bank.open, "ACTIVATE before SET_MODE or with the row open");
                since(bank.precharged, chip.rp, "tRP");
                since(bank.activated, chip.rc, "tRC");
                since(activated, chip.rrd, "tRRD");
                bank.open = true;
                bank.row = pins.a;
                activated = bank.activated = now;
                return;
            case READ:
            case WRITE:
                return start_burst(command, pins);
            default:
                require(false, "BURST TERMINATE is not modelled");
        }
    }

    // Read data reaches the FPGA's register just after the edge that it is for, as the delays of the pads make it.
    void move_data(const SdramPins& pins) {
        Slot& slot = slots[edge % SLOTS];
        slots[(edge + 2) % SLOTS].masked = pins.dqm;
        require(!drives || pins.dq_floats, "the FPGA drives the data pins during or straight after a read");
        drives = slot.command == READ;
        if (drives) {
            require(pins.dq_floats && !slot.masked, "read data is masked or meets the FPGA's");
            data = words[slot.word];
        } else if (slot.command == WRITE) {
            require(!pins.dq_floats, "a WRITE without data");
            const unsigned kept = (pins.dqm & 1 ? 0x00FF : 0) | (pins.dqm & 2 ? 0xFF00 : 0);
            words[slot.word] = words[slot.word] & kept | pins.dq & ~kept;
        }
        slot = {};
    }

public:
    std::vector<uint16_t> words;  // by row, then bank, then column
    bool drives = false;
    uint16_t data = 0;

    SdramModel(const Chip& chip, double period)
        : chip{chip}, period{period}, words(size_t{4} << int(chip.row_bits + chip.column_bits)) {
        uint32_t noise = 1;
        for (uint16_t *word = words.data(), *end = word + words.size(); word < end; ++word)
            *word = (noise = noise * 1664525 + 1013904223) >> 16;
    }

    void clock(const SdramPins& pins) {
        if (!pins.cke) return require(!edge, "CKE fell; power-down is not modelled");
        now = edge * period;
        const auto command = pins.cs_n ? NOP : Command(pins.ras_n << 2 | pins.cas_n << 1 | pins.we_n);
        if (command != NOP) obey(command, pins);
        move_data(pins);
        if (awake) {
            require(now - mode_set <= (refreshes - late_refreshes_from + LATE_REFRESHES) * chip.refi, "tREFI");
            for (const Bank& bank : banks) require(!bank.open || now - bank.activated <= chip.ras_max, "tRAS (max)");
        }
        ++edge;
    }
};
