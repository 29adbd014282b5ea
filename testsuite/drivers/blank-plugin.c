/* blank-plugin.c - a plugin file whose descriptor the test fills in before pinalloc reads it. */
#include <pinalloc-plugin.h>

PIN_PLUGIN_EXPORT struct pin_plugin pinalloc_plugin;
