/* blank-plugin.c - a plugin file whose descriptor the test fills in before pinalloc reads it. */
#include <pinalloc-plugin.h>

/* Under a C name of its own, as it must be writable. */
PIN_PLUGIN_EXPORT struct pin_plugin blank __asm__(PIN_PLUGIN_SYMBOL);
