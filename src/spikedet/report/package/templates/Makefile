{{ comment("#") }}
# README.md says what each goal does and needs.
IVERILOG ?= iverilog
VVP ?= vvp
VERILATOR ?= verilator
CFLAGS ?= -std=c99 -O2 -Wall

RTL := rtl/{{ prefix }}_ram.v rtl/{{ prefix }}_core.v rtl/{{ prefix }}_axi.v
BENCH := sim/{{ prefix }}_memory.v sim/{{ prefix }}_bench.v
RUNTIME := $(patsubst host/%.c,build/%.o,$(wildcard host/spikedet_*.c))

.PHONY: sim sim-asic sim-verilator lint runtime model clean
.DELETE_ON_ERROR:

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

model: build/{{ prefix }}_net_bin.c

build/{{ prefix }}_net_bin.c: host/{{ prefix }}_net.bin | build
	echo 'extern const unsigned char {{ prefix }}_net_bin[];' > $@
	echo 'const unsigned char {{ prefix }}_net_bin[] = {' >> $@
	od -An -v -tu1 $< | sed 's/ *\([0-9][0-9]*\)/\1,/g' >> $@
	echo '};' >> $@

build:
	mkdir -p build

clean:
	rm -rf build
