/* The first instructions, and the data that lies in memory from the start. run.py clears all other memory. */
    .section .text.start, "ax"
    .globl _start
_start:
    li sp, RAM_END
    call main
1:  j 1b

    .section .rodata
    .globl pixels
pixels:
    .incbin "pixels.bin"

    .data
    .balign 4096
    .globl model_memory
model_memory:
    .incbin "spikedet_net.bin"
    .skip MODEL_MEMORY_BYTES - (. - model_memory)
