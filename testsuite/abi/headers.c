/* headers.c - export every type and constant of the public headers, for the record of the ABI.
 *
 * The libraries' own symbols do not lead to all of them. */
#include <pinalloc-plugin.h>
#include <pinalloc.h>

#define VALUE_OF(macro) VALUE_OF_##macro = (macro)

PIN_PLUGIN_EXPORT enum macros {
	VALUE_OF(PIN_MAX_PLUGINS),
	VALUE_OF(PIN_PLUGIN_ABI),
	VALUE_OF(PIN_OFFER_ALLOCATE),
	VALUE_OF(PIN_OFFER_REGISTER),
	VALUE_OF(PIN_OFFER_PREFER_REGISTER),
	VALUE_OF(PIN_OFFER_HEAP_ON_REQUEST),
	VALUE_OF(PIN_OFFER_NEEDS_LEAD),
	VALUE_OF(PIN_OFFER_NEEDS_LOCK),
	VALUE_OF(PIN_OFFER_NO_DEVICES),
	VALUE_OF(PIN_RANGE_READ_ONLY),
	VALUE_OF(PIN_RANGE_BORROWED),
	VALUE_OF(PIN_RANGE_LOST),
	VALUE_OF(PIN_RANGE_PASSIVE),
	VALUE_OF(PIN_RANGE_NO_LEAD),
	INVERSE_OF_PIN_ATV_DEFAULT = ~(uintptr_t)PIN_ATV_DEFAULT,
} macros;

PIN_PLUGIN_EXPORT pin_trait_value_t trait_value;
PIN_PLUGIN_EXPORT const struct pin_plugin pinalloc_plugin = { 0 };
PIN_PLUGIN_EXPORT char symbol __asm__("named_" PIN_PLUGIN_SYMBOL);
