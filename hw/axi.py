"""The AXI4 and AXI4-Lite signals that the core uses, as a manager sees them."""

from __future__ import annotations

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.spec import registers

ADDRESS_BITS = 32
INCREMENTING = 0b01  # AxBURST
ERROR_BIT = 1  # of xRESP: set for SLVERR and DECERR


def _channels(sent: dict[str, dict[str, int]], received: dict[str, dict[str, int]]) -> wiring.Signature:
    members: dict[str, wiring.Member] = {}
    for channels, forward, backward in ((sent, Out, In), (received, In, Out)):
        for channel, payload in channels.items():
            members |= {channel + name: forward(bits) for name, bits in payload.items()}
            members |= {f"{channel}valid": forward(1), f"{channel}ready": backward(1)}
    return wiring.Signature(members)


def memory_bus(data_bytes: int) -> wiring.Signature:
    address = {"id": 1, "addr": ADDRESS_BITS, "len": 8, "size": 3, "burst": 2}
    return _channels(
        {"ar": address, "aw": address, "w": {"data": 8 * data_bytes, "strb": data_bytes, "last": 1}},
        {"r": {"id": 1, "data": 8 * data_bytes, "resp": 2, "last": 1}, "b": {"id": 1, "resp": 2}},
    )


CONTROL_BUS = _channels(
    {"ar": {"addr": registers.ADDRESS_BITS}, "aw": {"addr": registers.ADDRESS_BITS}, "w": {"data": 32, "strb": 4}},
    {"r": {"data": 32, "resp": 2}, "b": {"resp": 2}},
)
