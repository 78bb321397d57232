// Clocks the system, and shows what its UART sends until that says END_OF_TEXT.
#include <cstdio>
#include <cstdlib>

#include "Vtop.h"

int main(int, char** arguments) {
    constexpr int END_OF_TEXT = 4;
    Vtop system;
    system.serial_source_ready = 1;
    for (long long cycle = 0, limit = atoll(arguments[1]); cycle < limit; ++cycle) {
        system.sys_rst = cycle < 16;
        for (int level : {0, 1}) system.sys_clk = level, system.eval();
        if (cycle % 100000 == 0) fprintf(stderr, "\r%.1f M cycles\r", cycle / 1e6);
        if (!system.serial_source_valid) continue;
        if (system.serial_source_data == END_OF_TEXT) return printf("the system took %lld cycles\n", cycle), 0;
        putchar(system.serial_source_data);
    }
    return puts("The firmware did not finish."), 1;
}
