// A bus shell in Verilator, between a processor on the standard input and a memory in a file.
// AXI, RESET, RESET_LEVEL, WORD_BYTES and MEMORY_AT are defined before this.
//
// Each line is a command and two numbers, and gets one number back:
//   r OFFSET 0       reads a register
//   w OFFSET VALUE   writes one
//   i CYCLES 0       runs until the interrupt, for at most so long, and gives its level
//   x 0 0            resets the system
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <random>

#include "Vtop.h"

static Vtop *shell;
static uint8_t *memory;
static uint64_t memory_bytes, stall_below;
static std::mt19937 random_numbers;

static bool goes() { return !stall_below || random_numbers() >= stall_below; }

// Outside the memory, these two fail.
static bool fetch(uint64_t address, void *word) {
    if (address - MEMORY_AT >= memory_bytes) return false;
    memcpy(word, memory + (address - MEMORY_AT), WORD_BYTES);
    return true;
}

static bool store(uint64_t address, const void *word, const void *strobes) {
    if (address - MEMORY_AT >= memory_bytes) return false;
    for (int byte = 0; byte < WORD_BYTES; byte++)
        if (((const uint8_t *)strobes)[byte / 8] >> byte % 8 & 1)
            memory[address - MEMORY_AT + byte] = ((const uint8_t *)word)[byte];
    return true;
}

static void settle() {
    shell->clk = 0;
    shell->eval();
}

static void rise() {
    shell->clk = 1;
    shell->eval();
}

static void await(bool (*attempt)()) {
    for (int cycle = 0; !attempt(); cycle++)
        if (cycle > 1000) {
            fprintf(stderr, "The shell's registers do not answer.\n");
            exit(1);
        }
}

static uint32_t answer;

#if AXI
struct Burst {
    uint64_t address;
    int words;
    bool failed;
};
static std::deque<Burst> reads, writes;
static std::deque<bool> failures;

static void tick() {
    shell->m_axi_arready = goes();
    shell->m_axi_awready = goes();
    shell->m_axi_wready = !writes.empty() && goes();
    // The shell always takes what is offered, so nothing has to be held.
    if ((shell->m_axi_rvalid = !reads.empty() && goes())) {
        Burst &burst = reads.front();
        shell->m_axi_rresp = fetch(burst.address, &shell->m_axi_rdata) ? 0 : 3;
        burst.address += WORD_BYTES;
        if ((shell->m_axi_rlast = !--burst.words)) reads.pop_front();
    }
    if ((shell->m_axi_bvalid = !failures.empty() && goes())) {
        shell->m_axi_bresp = failures.front() ? 3 : 0;
        failures.pop_front();
    }
    if (shell->m_axi_arvalid && shell->m_axi_arready)
        reads.push_back({shell->m_axi_araddr, shell->m_axi_arlen + 1, false});
    if (shell->m_axi_awvalid && shell->m_axi_awready) {
        writes.push_back({shell->m_axi_awaddr, shell->m_axi_awlen + 1, false});
        if (writes.size() == 1) shell->m_axi_wready = goes();
    }
    if (shell->m_axi_wvalid && shell->m_axi_wready) {
        Burst &burst = writes.front();
        burst.failed |= !store(burst.address, &shell->m_axi_wdata, &shell->m_axi_wstrb);
        burst.address += WORD_BYTES;
        if (!--burst.words) {
            failures.push_back(burst.failed);
            writes.pop_front();
        }
    }
    settle();
    rise();
}

static void forget() {
    reads.clear();
    writes.clear();
    failures.clear();
}

static void access(bool write, uint32_t offset, uint32_t value) {
    shell->s_axi_awaddr = shell->s_axi_araddr = offset;
    shell->s_axi_wdata = value;
    shell->s_axi_wstrb = 15;
    shell->s_axi_awvalid = shell->s_axi_wvalid = write;
    shell->s_axi_arvalid = !write;
    shell->s_axi_bready = shell->s_axi_rready = 1;
    await([] {
        const bool taken = shell->s_axi_arvalid ? shell->s_axi_arready : shell->s_axi_awready;
        const bool answered = shell->s_axi_bvalid || shell->s_axi_rvalid;
        answer = shell->s_axi_rdata;
        tick();
        if (taken) shell->s_axi_awvalid = shell->s_axi_wvalid = shell->s_axi_arvalid = 0;
        return answered;
    });
}
#else
static void tick() {
    const uint64_t address = (uint64_t)shell->m_wb_adr * WORD_BYTES;
    const bool answers = shell->m_wb_cyc && shell->m_wb_stb && goes();
    shell->m_wb_ack = answers && (shell->m_wb_we ? store(address, &shell->m_wb_dat_w, &shell->m_wb_sel)
                                                 : fetch(address, &shell->m_wb_dat_r));
    shell->m_wb_err = answers && !shell->m_wb_ack;
    settle();
    rise();
}

static void forget() {}

static void access(bool write, uint32_t offset, uint32_t value) {
    shell->s_wb_adr = offset / 4;
    shell->s_wb_dat_w = value;
    shell->s_wb_sel = 15;
    shell->s_wb_we = write;
    shell->s_wb_cyc = shell->s_wb_stb = 1;
    await([] {
        const bool answered = shell->s_wb_ack;
        answer = shell->s_wb_dat_r;
        tick();
        return answered;
    });
    shell->s_wb_cyc = shell->s_wb_stb = 0;
}
#endif

static void reset() {
    shell->RESET = RESET_LEVEL;
    tick();
    shell->RESET = !RESET_LEVEL;
    forget();
}

// The arguments are the memory's file, the share of cycles that it stalls, and a seed.
int main(int, char **arguments) {
    const int file = open(arguments[1], O_RDWR);
    memory_bytes = lseek(file, 0, SEEK_END);
    memory = (uint8_t *)mmap(nullptr, memory_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) return perror(arguments[1]), 1;
    stall_below = (uint64_t)(atof(arguments[2]) * 4294967296.0);
    random_numbers.seed(strtoull(arguments[3], nullptr, 10));
    shell = new Vtop;
    settle();
    reset();
    char command;
    unsigned long long first, second;
    while (scanf(" %c %llu %llu", &command, &first, &second) == 3) {
        if (command == 'x') {
            reset();
        } else if (command == 'i') {
            for (tick(); first && !shell->irq; first--) tick();
            answer = shell->irq;
        } else {
            access(command == 'w', first, second);
        }
        printf("%u\n", answer);
        fflush(stdout);
    }
}
