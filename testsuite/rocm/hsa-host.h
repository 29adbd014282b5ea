/* hsa-host.h - a host of the test's own for the HSA plugin's descriptor. */
#ifndef TEST_HSA_HOST_H
#define TEST_HSA_HOST_H

#include <pinalloc-plugin.h>

extern const struct pin_plugin *plugin;
extern struct pin_offer offer;
extern char reason[256]; /* of the last failure */

/* The driver calls that the plugin has reported.  If set, the hook sees each as it ends. */
extern uint64_t calls_begun;
extern uint64_t calls_ended;
extern void (*on_call)(const char *function);

void open_plugin(void);
int start_plugin(void);
int join_plugin(void);

#endif
