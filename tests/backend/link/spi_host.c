// Usage: PORT FRAMES DAMAGED_BYTE < inputs > outputs. The port answers each byte with one.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "net_spi.h"

static long until_damage;

static void exchange(void *context, uint8_t *bytes, size_t count) {
    const int port = *(int *)context;
    const int damages = until_damage >= 0 && until_damage < (long)count;
    if (damages) bytes[until_damage] ^= 4;
    until_damage -= (long)count;
    if (write(port, bytes, count) < 0) exit(99);
    for (size_t got = 0; got < count;) {
        const ssize_t more = read(port, bytes + got, count - got);
        if (more < 0) exit(99);
        got += (size_t)more;
    }
}

int main(int argc, char **argv) {
    if (argc != 4) return 99;
    int port = open(argv[1], O_RDWR | O_NOCTTY);
    const size_t frames = (size_t)atoi(argv[2]);
    until_damage = atol(argv[3]);
    uint8_t *inputs = calloc(frames, NET_SPI_INPUT_BYTES);
    uint8_t *outputs = calloc(frames, NET_SPI_OUTPUT_BYTES);
    if (fread(inputs, NET_SPI_INPUT_BYTES, frames, stdin) != frames) return 99;
    net_spi link;
    net_spi_status status = net_spi_open(&link, exchange, &port);
#ifdef IMAGE  // a path; the board starts without it
    static uint8_t image[1 << 16];
    const size_t size = fread(image, 1, sizeof image, fopen(IMAGE, "rb"));
    if (status || net_spi_run(&link, inputs, outputs, frames) != NET_SPI_OTHER_IMAGE) return 98;
    status = net_spi_load_image(&link, image, size);
#endif
    if (!status) status = net_spi_run(&link, inputs, outputs, frames);
    fwrite(outputs, NET_SPI_OUTPUT_BYTES, frames, stdout);
    fprintf(stderr, "%u", (unsigned)link.retries);
    return (int)status;
}
