// Clocks the harness, and hands over to cocotb only when that has something to do.
// cocotb's own main program and a clock in Verilog would cost more than a small design does.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "Vtop.h"
#include "verilated_vpi.h"
#if VM_TRACE
#include "verilated_fst_c.h"
#endif

extern "C" void vlog_startup_routines_bootstrap();

namespace {

constexpr uint64_t HALF_CYCLE = 5, EDGES_PER_LOOK = 32;
uint64_t now = 0;

struct Bench {
    Vtop top{""};
#if VM_TRACE
    VerilatedFstC waves;
#endif

    void record() {
#if VM_TRACE
        if (waves.isOpen()) waves.dump(now);
#endif
    }

    static void report_changes() {
        while (VerilatedVpi::callValueCbs()) {}
    }

    static bool apply_writes() {
        VerilatedVpi::doInertialPuts();
        report_changes();
        return VerilatedVpi::evalNeeded();
    }

    // Finishes this moment, in which cocotb may read and write.
    void settle() {
        do {
            do {
                top.eval();
                VerilatedVpi::clearEvalNeeded();
            } while (apply_writes());
            VerilatedVpi::callCbs(cbReadWriteSynch);
        } while (apply_writes());
        VerilatedVpi::callCbs(cbReadOnlySynch);
        record();
    }

    // Runs until cocotb's next timer, or until soon after a signal that it watches changes.
    void advance() {
        const uint64_t timer = VerilatedVpi::cbNextDeadline();
        for (uint64_t edge = now / HALF_CYCLE + 1;; ++edge) {
            now = std::min(edge * HALF_CYCLE, timer);
            top.clk = now / HALF_CYCLE % 2;
            if (now == timer) break;
            top.eval();
            const bool looks = edge % EDGES_PER_LOOK == 1;
            if (looks && (VerilatedVpi::callValueCbs() || top.contextp()->gotFinish())) return;
            record();
        }
        VerilatedVpi::callCbs(cbNextSimTime);
        VerilatedVpi::callTimedCbs();
        report_changes();
    }

    void end() {
        VerilatedVpi::callCbs(cbEndOfSimulation);
#if VM_TRACE
        waves.close();
#endif
#if VM_COVERAGE
        Verilated::threadContextp()->coveragep()->forcePerInstance(true);
        VerilatedCov::write();
#endif
    }
};

}  // namespace

double sc_time_stamp() { return now; }

int main(int count, char** arguments) {
    Verilated::commandArgs(count, arguments);
    Verilated::fatalOnVpiError(false);  // cocotb asks for system tasks, which Verilator lacks
    const auto bench = std::make_unique<Bench>();
#if VM_TRACE
    Verilated::traceEverOn(true);
    for (int place = 1; place + 1 < count; ++place) {
        if (std::string{arguments[place]} != "--trace-file") continue;
        bench->top.trace(&bench->waves, 99);
        bench->waves.open(arguments[place + 1]);
    }
#endif
    vlog_startup_routines_bootstrap();
    Verilated::addExitCb([](void* bench) { static_cast<Bench*>(bench)->end(); }, bench.get());
    VerilatedVpi::callCbs(cbStartOfSimulation);
    Bench::report_changes();
    // The testbench always has a timer running, so without one it has failed to start.
    for (bench->settle(); !Verilated::gotFinish(); bench->settle()) {
        if (VerilatedVpi::cbNextDeadline() == UINT64_MAX) break;
        bench->advance();
    }
    bench->top.final();
    bench->end();
    return Verilated::threadContextp()->errorCount() > 0;
}
