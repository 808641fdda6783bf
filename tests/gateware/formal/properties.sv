// What a component owes its neighbours, and all that it may expect of them.

// A beat on offer stays as it is until it is taken. The source may do anything else.
module legal_source #(parameter WIDTH = 1) (
    input clk, rst, valid, ready,
    input [WIDTH-1:0] data,
    output fresh
);
  reg waiting = 0;
  reg [WIDTH-1:0] offered;
  assign fresh = valid && !waiting;
  always @(posedge clk) begin
    waiting <= !rst && valid && !ready;
    offered <= data;
  end
  always @* if (waiting) assume (valid && data == offered);
endmodule

// The same rule, as a duty. The sink's `ready` is free in every cycle.
module steady_output #(parameter WIDTH = 1) (
    input clk, rst, valid, ready,
    input [WIDTH-1:0] data
);
  reg waiting = 0;
  reg [WIDTH-1:0] offered;
  always @(posedge clk) begin
    waiting <= !rst && valid && !ready;
    offered <= data;
  end
  always @* if (waiting) stable_while_stalled: assert (valid && data == offered);
  always @* taken_after_a_stall: cover (!rst && waiting && ready);
endmodule

// `due` does not last longer than CYCLES without `done`.
module deadline #(parameter CYCLES = 0) (input clk, rst, due, done);
  reg [$clog2(CYCLES + 2)-1:0] waited = 0;
  wire waits = !rst && due && !done;
  always @(posedge clk) waited <= waits ? waited + 1 : 0;
  always @* if (waits) makes_progress: assert (waited < CYCLES);
endmodule

// How many values a stream's next beat holds, if each row starts a new beat.
module beat_size #(parameter ROW = 1, LANES = 1) (input clk, rst, step, output [7:0] values);
  localparam BEATS = (ROW + LANES - 1) / LANES;
  reg [$clog2(BEATS + 1)-1:0] beat = 0;
  assign values = beat == BEATS - 1 ? ROW - (BEATS - 1) * LANES : LANES;
  always @(posedge clk) beat <= rst || (step && beat == BEATS - 1) ? 0 : beat + step;
endmodule

// The values of one input come out of one output in order, each REPEATS times, and no others do.
//
// The solver picks any one value, which must leave after exactly those that were ahead of it. A
// value counts from the cycle in which it is first offered, since a fork passes it on before it
// takes it. `owed` says that the values for the output's next beat have all come.
module in_order #(
    parameter BITS = 1, ROW = 1, SOURCE = 1, RESULT = 1, REPEATS = 1, CAPACITY = 1
) (
    input clk, rst, fresh, valid, ready,
    input [SOURCE*BITS-1:0] source,
    input [RESULT*BITS-1:0] result,
    output owed
);
  localparam COUNT = $clog2(CAPACITY + SOURCE * REPEATS + 1);
  wire [7:0] coming, going;
  wire leaves = valid && ready;
  beat_size #(ROW, SOURCE) in (.clk, .rst, .step(fresh), .values(coming));
  beat_size #(ROW, RESULT) out (.clk, .rst, .step(leaves), .values(going));

  reg [COUNT-1:0] earlier = 0;
  wire [COUNT-1:0] held = earlier + (fresh ? coming * REPEATS : 0);
  assign owed = held >= going;

  (* anyseq *) wire pick;
  (* anyseq *) wire [$clog2(SOURCE * REPEATS + 1)-1:0] place;
  reg kept = 0, interrupted = 0;
  reg [COUNT-1:0] kept_ahead = 0;
  reg [BITS-1:0] kept_value = 0;
  wire follows = kept || (pick && fresh && place < coming * REPEATS);
  wire [COUNT-1:0] ahead = kept ? kept_ahead : earlier + place;
  wire [BITS-1:0] value = kept ? kept_value : source >> (REPEATS > 1 ? 0 : place * BITS);
  wire shown = follows && valid && ahead < going;
  wire [BITS-1:0] actual = result >> (RESULT > 1 ? ahead * BITS : 0);

  always @(posedge clk) begin
    earlier <= rst ? 0 : held - (leaves ? going : 0);
    kept <= !rst && follows && !(shown && ready);
    kept_ahead <= ahead - (leaves ? going : 0);
    kept_value <= value;
    if (rst && earlier != 0) interrupted <= 1;
  end

  always @* if (!rst) begin
    if (valid) nothing_extra: assert (owed);
    if (shown) right_value: assert (actual == value);
    holds_no_more: assert (held <= CAPACITY);
    full: cover (held == CAPACITY);
    delivers_after_a_reset: cover (interrupted && shown && ready && value != 0);
  end
endmodule

// A head fires only when permitted, and its flow has the `expected` payload two cycles later.
module flow_gives #(parameter WIDTH = 1) (
    input clk, rst, permit, fire, start,
    input [WIDTH-1:0] expected, payload
);
  reg [1:0] due = 0;
  reg [WIDTH-1:0] soon, now;
  always @(posedge clk) {due, now, soon} <= {rst ? 2'b0 : {due[0], fire}, soon, expected};
  always @* if (!rst) begin
    fires_when_permitted: assert (start == fire && (permit || !fire));
    if (due[1]) right_value: assert (payload == now);
  end
endmodule

// An AXI memory's requests, in order. `word` is the one whose turn it is. It ends with `served`.
module open_bursts #(parameter BITS = 1, MOST = 2) (
    input clk, rst, asked, served,
    input [BITS-1:0] first,
    input [7:0] more,
    output any, last,
    output [BITS-1:0] word
);
  localparam SIZE = 2 * BITS;
  reg [$clog2(MOST + 2)-1:0] count = 0;
  reg [MOST*SIZE-1:0] bursts = 0, next;
  wire [BITS-1:0] final_word = first + more;
  wire ends = served && last;
  assign any = count != 0, word = bursts[BITS-1:0], last = word == bursts[BITS +: BITS];
  always @* begin
    next = ends ? bursts >> SIZE : bursts;
    if (served && !last) next[BITS-1:0] = word + 1;
    for (int place = 0; place < MOST; place++)
      if (asked && count - ends == place) next[place*SIZE +: SIZE] = {final_word, first};
  end
  always @(posedge clk) begin
    bursts <= rst ? 0 : next;
    count <= rst ? 0 : count + asked - ends;
  end
  always @* if (!rst) few_bursts_are_open: assert (count <= MOST);
endmodule

// A board's reset outlasts its synchronizers, which have none.
module long_reset (input clk, rst);
  reg [2:0] cycles = 0;
  always @(posedge clk) cycles <= rst ? cycles + !cycles[2] : 0;
  always @* if (cycles != 0 && !cycles[2]) assume (rst);
endmodule

// A pin from another clock. In the cycle of a change, the first flip-flop takes either value.
module unsteady (input clk, level, output seen);
  reg earlier;
  wire late = $anyseq;
  always @(posedge clk) earlier <= level;
  assign seen = late ? earlier : level;
endmodule
