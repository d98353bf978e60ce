//! Symbols, source lines, unwinding and disassembly from the bytes of ELF files.
