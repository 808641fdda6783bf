// The emitted C driver as a library, whose registers are two functions of the test.
#include <stdint.h>

uint32_t (*read_register)(uint32_t offset);
void (*write_register)(uint32_t offset, uint32_t value);
#define NET_BUS_READ(base, offset) read_register((base) + (offset))
#define NET_BUS_WRITE(base, offset, value) write_register((base) + (offset), value)
#include "net_bus.h"

int classify(uintptr_t base, uint32_t image, uint32_t frames, uint32_t input, uint32_t output) {
    net_bus core;
    int status = net_bus_open(&core, base);
    if (status == NET_BUS_OK) status = net_bus_load(&core, image);
    return status == NET_BUS_OK ? net_bus_run(&core, frames, input, output) : status;
}
