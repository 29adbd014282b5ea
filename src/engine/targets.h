/* targets.h - start, join, attach and detach targets, and bring the regions along.
 *
 * All of it calls drivers, so no lock may be held. */
#ifndef PIN_TARGETS_H
#define PIN_TARGETS_H

#include "target/start.h"

/* As pin_targets_start().  The second returns false for PIN_STILL_STARTING. */
enum pin_start_result pin_start(bool has_other_way, struct pin_error *conflict);
bool pin_start_or_die(bool has_other_way);

/* Joins the named driver, or all, where the program has started them, and registers every region
 * with every target before it returns. */
void pin_join(const char *plugin);

bool pin_attach(const struct pin_plugin *descriptor, void *user_data, struct pin_error *error);
bool pin_detach(const char *name, struct pin_error *error);

/* Neither a free nor a client's request can start the helper, so this does, before they can need
 * it. */
void pin_provide_helper(void);

#endif
