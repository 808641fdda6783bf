// Clocks a core for argv[1] cycles with changing inputs and checks nothing: the fastest that
// Verilator can run it.
#include <cstdlib>

#include "Vtop.h"

int main(int, char** argv) {
    const long cycles = std::atol(argv[1]);
    const long beats = std::atol(argv[2]);
    Vtop top;
    top.s_axis_tvalid = top.m_axis_tready = top.s_axis_tkeep = 1;
    long sent = 0, frames = 0;
    for (long cycle = 0; cycle < cycles; ++cycle) {
        top.rst = cycle < 4;
        top.s_axis_tdata = (sent * 2654435761u >> 11) & 0xff;
        top.s_axis_tlast = sent % beats == beats - 1;
        top.clk = 0;
        top.eval();
        sent += !top.rst && top.s_axis_tready;
        frames += top.m_axis_tvalid && top.m_axis_tlast;
        top.clk = 1;
        top.eval();
    }
    return frames == 0;
}
