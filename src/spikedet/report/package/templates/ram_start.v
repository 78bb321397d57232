`ifndef SYNTHESIS
`ifndef SPIKEDET_NO_INITIAL_VALUES
  // A row that ends within a bus beat is stored with whatever follows it in the buffer. Nothing uses those bytes, but
  // a protocol checker would object to their being X.
  integer word;
  initial begin
    read_data = 0;
    for (word = 0; word < WORDS; word = word + 1) words[word] = 0;
  end
`endif
`endif
endmodule
