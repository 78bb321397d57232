"""The serial link to a board: eight data bits, no parity, one stop bit. Numbers are little-endian.

    request:  END, then with SLIP's escapes (RFC 1055):  header, CRC, and for WRITE_MEMORY its words and another CRC
    reply:    words, trailer, CRC

A CRC is zlib's, of all that precedes it in its request or reply. The board ignores a damaged request, and END always
opens a new one, so the board needs no time-out. A reply has one word, except that of READ_MEMORY.
"""

import struct
from enum import IntEnum

VERSION = 1
BAUD = 3_000_000  # the most that the usual USB bridges do
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
WORD_BYTES = 8
CRC_BYTES = 4
QUEUE_BYTES = 1024  # of requests, which wait in the board while it replies

HEADER = struct.Struct("<BHII")  # operation, sequence number, address, value
TRAILER = struct.Struct("<HB")  # the request's sequence number; 1 if the board was greeted since its last reset
IDENTITY = struct.Struct("<HHI")  # VERSION, memory in MiB, clock in kHz


class Operation(IntEnum):
    """For memory, the address counts words, and the value is their number less one."""

    GREET = 0  # answered with the IDENTITY
    READ_REGISTER = 1
    WRITE_REGISTER = 2
    READ_MEMORY = 3
    WRITE_MEMORY = 4
    CHECK_MEMORY = 5  # answered with the CRC of the words
