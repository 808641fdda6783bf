// Runs the samples in the ROM through the core, and prints each one's output bytes and class.
// soc.py defines the addresses and the scores' type, and writes data.h.
#include <stdint.h>

#include "net_bus.h"

#define ALIGNED __attribute__((aligned(128)))
#include "data.h"

#define CLASSES (NET_BUS_OUTPUT0_FRAME_BYTES / sizeof(SCORE))
#define REGISTER(address) (*(volatile uint32_t *)(address))

static ALIGNED SCORE scores[SAMPLES][CLASSES];

static void put(char character) {
    while (REGISTER(UART_TXFULL)) {}
    REGISTER(UART_RXTX) = character;
}

static void say(const char *text) {
    while (*text) put(*text++);
}

static void say_hex(uint32_t number, int digits) {
    while (digits--) put("0123456789abcdef"[number >> 4 * digits & 15]);
}

static int classify(void) {
    net_bus core;
    int status = net_bus_open(&core, NET_BASE);
#ifdef NET_BUS_IMAGE_BYTES
    if (status == NET_BUS_OK) status = net_bus_load(&core, (uintptr_t)image);
#endif
    if (status != NET_BUS_OK) return status;
    return net_bus_run(&core, SAMPLES, (uintptr_t)samples, (uintptr_t)scores);
}

__attribute__((used)) static void report(void) {
    const int status = classify();
    for (int sample = 0; sample < SAMPLES && status == NET_BUS_OK; sample++) {
        const SCORE *row = scores[sample];
        unsigned best = 0;
        say("scores ");
        for (unsigned i = 0; i < sizeof scores[0]; i++) say_hex(((const uint8_t *)row)[i], 2);
        for (unsigned i = 1; i < CLASSES; i++)
            if (row[i] > row[best]) best = i;
        say(" class 0x");
        say_hex(best, 3);
        say("\r\n");
    }
    say("status 0x");
    say_hex(status, 2);
    say("\r\n\4");
}

__asm__(".section .start, \"ax\"\n"
        ".globl _start\n"
        "_start: la sp, stack_top\n"
        "        call report\n"
        "1:      j 1b\n");
