/* plugin-helpers.h - what the suites that use plugins share. */
#ifndef TEST_PLUGIN_HELPERS_H
#define TEST_PLUGIN_HELPERS_H

#include "support/helpers.h"
#include "support/toy-plugin.h"

/* A toy that provides as a real driver does: it faults pages in under the calling thread's memory
 * policy.  Attaches it near `node`, and returns its device number. */
extern struct toy test_device;
int attach_test_device(int node);

/* A descriptor that lacks what every toy has: its name, then its callbacks. */
#define PLUGIN(...)                  \
	(&(const struct pin_plugin){ \
		.abi = PIN_PLUGIN_ABI, .size = sizeof(struct pin_plugin), .name = __VA_ARGS__ })

/* The values of PINALLOC_METHOD, for loop tests. */
enum { BY_REGISTER, BY_DRIVER, METHOD_COUNT };
void use_method(int method);
pin_method_t reported_method(int method);

/* A block filled with a pattern, and whether it still has it. */
char *new_block(size_t size, pin_allocator_t *allocator);
bool is_intact(const char *block, size_t size);

/* What pin_query() says. */
bool is_known_to(const void *address, const char *plugin);
bool was_refused_by(const void *address, const char *plugin);

pin_device_info_t query_device(int device);

/* Expects the first allocation to be fatal and pin_init() to fail, both saying all the
 * NULL-terminated `parts`. */
void assert_conflict(const char *const parts[]);

#endif
