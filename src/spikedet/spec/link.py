"""The serial link to a board: eight data bits, no parity, one stop bit. Numbers are little-endian.

    request:  END, then with SLIP's escapes (RFC 1055):  header, CRC, and for WRITE_MEMORY its words and another CRC
    reply:    words, trailer, CRC

A CRC is zlib's, of all that precedes it in its request or reply. The board ignores a damaged request, and END always
opens a new one, so the board needs no time-out. A reply has one word, except those of READ_MEMORY and
SIFT_MEMORY.

Up to 256 words of a request may be coded; their CRC stays that of the plain words. ESCAPE and CODED + d then open the
part, a byte gives the number of words less one, and bits follow, each byte's lowest first, with zeros to fill the last.
Each plain byte is told by its difference from the one d bytes earlier, which is zero before the first and if d is 0.
The differences 0, -1, 1, -2 and so on are folded to 0, 1, 2, 3, and written in Rice's code. A word has three bits for
its shift k, and then for each of its bytes folded >> k ones, a zero, and the lowest k bits. Numbers start with their
highest bit.
"""

import struct
from enum import IntEnum

VERSION = 2
BAUD = 3_000_000  # the most that the usual USB bridges do
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
CODED, MAX_DISTANCE, SHIFT_BITS, MAX_CODED_WORDS = 0xD0, 3, 3, 256
WORD_BYTES = 8
LEAST_SHIFT = 24  # SIFT_MEMORY's least byte lies above this many bits of its address.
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
    SIFT_MEMORY = 6  # answered with a byte for each word, whose bit i is set if the word's byte i is large enough
