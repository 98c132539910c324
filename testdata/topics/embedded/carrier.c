// Keeps a fat binary and PTX among its constants, as a program does that loads them by itself.
__asm__(".section .rdata,\"dr\"\n"
        ".globl images\n"
        "images: .incbin \"packed.fatbin\"\n"
        ".incbin \"image.ptx\"\n"
        ".byte 0\n");
