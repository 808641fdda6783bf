/* soc.py adds the regions. No variable has a start value, so nothing is copied or cleared. */
ENTRY(_start)
SECTIONS {
    .text : { KEEP(*(.start)) *(.text*) *(.rodata*) *(.srodata*) } > rom
    .bss (NOLOAD) : { *(.bss*) *(.sbss*) } > sram
    /DISCARD/ : { *(.eh_frame*) }
}
stack_top = ORIGIN(sram) + LENGTH(sram);
