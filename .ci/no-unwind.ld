/* A release build aborts on a panic and has no symbols, so nothing reads the 400 KB of unwinding tables that the
   standard and C libraries bring along. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
