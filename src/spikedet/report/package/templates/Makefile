{{ comment("#") }}
# `make sim` needs Icarus Verilog. `make sim-verilator` and `make lint` need Verilator 5, and `make runtime` a C compiler.
IVERILOG ?= iverilog
VVP ?= vvp
VERILATOR ?= verilator
CFLAGS ?= -std=c99 -O2 -Wall

RTL := rtl/{{ prefix }}_ram.v rtl/{{ prefix }}_core.v rtl/{{ prefix }}_axi.v
BENCH := sim/{{ prefix }}_memory.v sim/{{ prefix }}_bench.v
RUNTIME := $(patsubst host/%.c,build/%.o,$(wildcard host/spikedet_*.c))

.PHONY: sim sim-asic sim-verilator lint runtime clean

sim: | build
	$(IVERILOG) -g2005 $(DEFINES) -s {{ prefix }}_bench -o build/bench.vvp $(RTL) $(BENCH)
	cd sim && $(VVP) -n ../build/bench.vvp | tee ../build/sim.log
	@grep -q '^PASS' build/sim.log

# This starts every register and RAM as X.
sim-asic:
	$(MAKE) sim DEFINES=-DSPIKEDET_NO_INITIAL_VALUES

sim-verilator: | build
	$(VERILATOR) --binary -j 0 -Wno-WIDTH $(DEFINES) --top-module {{ prefix }}_bench --Mdir build/verilator $(RTL) $(BENCH)
	cd sim && ../build/verilator/V{{ prefix }}_bench

lint:
	$(VERILATOR) --lint-only --top-module {{ prefix }}_axi $(RTL)

runtime: build/libspikedet.a

build/libspikedet.a: $(RUNTIME)
	$(AR) rcs $@ $^

build/%.o: host/%.c $(wildcard host/spikedet*.h) | build
	$(CC) $(CFLAGS) -c -o $@ $<

build:
	mkdir -p build

clean:
	rm -rf build
