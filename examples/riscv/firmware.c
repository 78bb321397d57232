/* Finds the objects in one image on the RISC-V processor, and prints them on the UART. run.py defines the addresses. */
#include "spikedet.h"
#include "spikedet_net.h"

#define WORD(address) (*(volatile uint32_t *)(address))
#define END_OF_TEXT 4

/* start.S holds these. The model's memory begins with its .bin file, and the pixels stand in for a camera's. */
extern uint8_t model_memory[];
extern const uint8_t pixels[];

static void put(char letter) {
    while (WORD(UART_TXFULL)) continue;
    WORD(UART_RXTX) = (uint32_t)letter;
}

static void print(const char *text) {
    while (*text) put(*text++);
}

static void print_digits(uint32_t number, int least) {
    if (number > 9 || least > 1) print_digits(number / 10, least - 1);
    put((char)('0' + number % 10));
}

static void print_real(float value) {
    const uint32_t thousandths = (uint32_t)(value * 1000 + 0.5f);
    print_digits(thousandths / 1000, 1), put('.'), print_digits(thousandths % 1000, 3), put(' ');
}

static uint32_t read_register(void *core, uint32_t offset) { return WORD((uintptr_t)core + offset); }
static void write_register(void *core, uint32_t offset, uint32_t value) { WORD((uintptr_t)core + offset) = value; }

/* VexRiscv's data cache writes through, so it needs no flush. This instruction of its own invalidates all of it. */
static void invalidate_cache(void *core, void *start, uint32_t bytes) {
    (void)core, (void)start, (void)bytes;
    __asm__ volatile(".word 0x500F" ::: "memory");
}

int main(void) {
    static spikedet_box boxes[4 * SPIKEDET_MAX_BOXES];
    const spikedet_model *model = &spikedet_net_program;
    const spikedet_platform platform = {(void *)CORE_BASE, read_register, write_register, 0, invalidate_cache};
    const spikedet_image image = {pixels, WIDTH, HEIGHT, CHANNELS, CHANNELS, WIDTH * CHANNELS, 0};
    spikedet_session session;

    int count = spikedet_load(&session, &platform, model, model_memory, (uintptr_t)model_memory, model_memory);
    if (!count) count = spikedet_detect(&session, &image, CONFIDENCE, boxes, sizeof boxes / sizeof *boxes);
    if (count < 0) print("error "), print_digits((uint32_t)-count, 1), put('\n');
    for (const spikedet_box *box = boxes; box < boxes + count; ++box) {
        print("box ");
        print_real(box->x1), print_real(box->y1), print_real(box->x2), print_real(box->y2), print_real(box->score);
        if (box->class_number < model->name_count) print(model->names[box->class_number]);
        else print_digits(box->class_number, 1);
        put('\n');
    }
    print("the core took ");
    print_digits(WORD(CORE_BASE + SPIKEDET_REGISTER_CYCLES), 1);
    print(" cycles for the last tile\n");
    put(END_OF_TEXT);
    return 0;
}
