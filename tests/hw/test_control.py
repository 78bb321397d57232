import pytest
from amaranth.sim import Simulator

from spikedet.hw.control import Control
from spikedet.spec import registers
from spikedet.spec.registers import Status
from spikedet.spec.target import Target


@pytest.mark.parametrize("status", Status)
def test_a_start_is_taken_unless_the_core_runs_or_awaits_a_reset(status):
    control, starts = Control(Target()), []
    bus = control.bus

    async def write_start(context):
        context.set(control.run.status, status)
        context.set(bus.awaddr, registers.CONTROL.offset)
        for signal in (bus.awvalid, bus.wvalid, bus.wdata, bus.wstrb):
            context.set(signal, 1)
        for _ in range(4):
            await context.tick()
            starts.append(context.get(control.run.start))

    simulator = Simulator(control)
    simulator.add_clock(1e-8)
    simulator.add_testbench(write_start)
    simulator.run()
    assert sum(starts) == (status not in (Status.RUNNING, Status.BUS_TIMEOUT))
