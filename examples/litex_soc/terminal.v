// The board's oscillator, and a terminal on its serial port. The character 4 ends the simulation.
module terminal #(
    parameter BIT_CYCLES = 1,
    parameter MOST_CYCLES = 1
);
  reg clk = 0;
  always #1 clk = !clk;
  wire line;
  soc board (.clk25(clk), .rst(1'b0), .serial_rx(1'b1), .serial_tx(line), .wifi_gpio0());

  reg [7:0] character;
  initial begin
    repeat (16) @(posedge clk);
    do begin
      @(negedge line);
      repeat (BIT_CYCLES / 2) @(posedge clk);
      repeat (8) begin
        repeat (BIT_CYCLES) @(posedge clk);
        character = {line, character[7:1]};
      end
      if (character != 4) $write("%c", character);
    end while (character != 4);
    $finish;
  end

  longint cycles = 0;
  always @(posedge clk) begin
    cycles <= cycles + 1;
    if (cycles == MOST_CYCLES) $fatal(1, "The firmware did not finish.");
  end
endmodule
