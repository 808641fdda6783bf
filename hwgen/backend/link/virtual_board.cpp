// Clocks NAME_virtual_board or NAME_link, and joins its line bit by bit to a pseudo-terminal. SPI
// is 1 or 0, as the line is SPI or a UART. Arguments: the cycles of one of the host's bits, the
// terminal's descriptor, and that of a file for the count of cycles. It ends with the terminal.

#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <vector>

#include "Vtop.h"
#include "verilated.h"

namespace {

double bit_cycles, now;
std::uint64_t cycles;
int terminal, counter;
std::deque<unsigned char> to_board;
std::vector<unsigned char> to_host;

void deliver() {
  if (pwrite(counter, &cycles, sizeof cycles, 0) < 0) std::exit(1);
  while (!to_host.empty()) {
    const ssize_t count = write(terminal, to_host.data(), to_host.size());
    if (count <= 0) std::exit(0);
    to_host.erase(to_host.begin(), to_host.begin() + count);
  }
}

void fetch(bool block) {
  pollfd input{terminal, POLLIN, 0};
  if (poll(&input, 1, block ? -1 : 0) <= 0) return;
  unsigned char bytes[4096];
  const ssize_t count = read(terminal, bytes, sizeof bytes);
  if (count <= 0) std::exit(0);
  to_board.insert(to_board.end(), bytes, bytes + count);
}

// Runs for so many of the host's bits, and calls `watch` after each cycle.
template <class Watch>
void run(Vtop& link, double bits, Watch watch) {
  for (now += bits * bit_cycles; cycles < now; ++cycles) {
    link.clk = 0;
    link.eval();
    link.clk = 1;
    link.eval();
    watch();
  }
}

void start(Vtop& link) {
  link.rst = 1;
  run(link, 1, [] {});
  link.rst = 0;
  do run(link, 1, [] {});
  while (link.busy);  // a board stays in reset for a while
}

#if SPI

// The clock runs only while the host sends, as on a bus that never pauses.
void serve(Vtop& link) {
  link.spi_cs_n = 1;
  start(link);
  link.spi_cs_n = 0;
  for (;;) {
    fetch(true);
    for (; !to_board.empty(); to_board.pop_front()) {
      unsigned char answer = 0;
      for (int bit = 7; bit >= 0; --bit) {
        link.spi_sck = 0;
        link.spi_mosi = to_board.front() >> bit & 1;
        run(link, 0.5, [] {});
        answer = answer << 1 | link.spi_miso;
        link.spi_sck = 1;
        run(link, 0.5, [] {});
      }
      to_host.push_back(answer);
    }
    deliver();
  }
}

#else

constexpr int kBitsPerByte = 10;  // start, eight of data, stop
constexpr int kQuietByteTimes = 4;
constexpr int kByteTimesPerLook = 16;

// Finds the start bit and samples each bit in its middle, as a serial adapter does.
class Receiver {
 public:
  bool idle() const { return cycle_ < 0; }

  void watch(bool level) {
    if (idle() && level) return;
    if (++cycle_ < (bit_ + 0.5) * bit_cycles) return;
    if (++bit_ < kBitsPerByte) {
      byte_ = (byte_ >> 1) | (level << 7);
      return;
    }
    cycle_ = -1;
    bit_ = 0;
    if (level) to_host.push_back(byte_);
  }

 private:
  int cycle_ = -1, bit_ = 0;
  unsigned char byte_ = 0;
};

void serve(Vtop& link) {
  Receiver receiver;
  link.uart_rx = 1;
  start(link);
  for (unsigned quiet = 0, byte_time = 0;; ++byte_time) {
    // Time stands still while the link waits for the host.
    const bool resting = quiet >= kQuietByteTimes;
    if (resting || byte_time % kByteTimesPerLook == 0) {
      if (resting || !to_host.empty()) deliver();
      if (to_board.size() <= kByteTimesPerLook) fetch(resting);
    }
    bool active = !to_board.empty();
    const unsigned bits = active ? 0x200 | to_board.front() << 1 : 0x3ff;
    if (active) to_board.pop_front();
    for (int bit = 0; bit < kBitsPerByte; ++bit) {
      link.uart_rx = bits >> bit & 1;
      run(link, 1, [&] {
        receiver.watch(link.uart_tx);
        active |= link.busy || !receiver.idle();
      });
    }
    quiet = active ? 0 : quiet + 1;
  }
}

#endif

}  // namespace

int main(int, char** argv) {
  bit_cycles = std::atof(argv[1]);
  terminal = std::atoi(argv[2]);
  counter = std::atoi(argv[3]);
  VerilatedContext context;
  context.threads(1);
  Vtop link{&context};
  serve(link);
}
