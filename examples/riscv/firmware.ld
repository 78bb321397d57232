ENTRY(_start)
SECTIONS {
    . = 0x40000000;
    .text : { KEEP(*(.text.start)) *(.text*) }
    .rodata : { *(.rodata* .srodata*) }
    .data : { *(.data* .sdata*) }
    .bss : { *(.bss* .sbss*) }
    /DISCARD/ : { *(.eh_frame*) }
}
