/* pinalloc-plugin.h - the ABI between pinalloc and a device plugin.
 *
 * A plugin is one descriptor.  A file exports it as `pinalloc_plugin`; a
 * runtime passes it to pin_attach_plugin().  It imports nothing from pinalloc.
 *
 * Callbacks run on any thread, also at the same time, and under no lock of
 * the allocator.  None runs from a free, from malloc, or in the forked child
 * of a process in which the plugin had started.  Only start and join may call
 * pinalloc.  Except for is_lost, those that return int
 * give 0 or an errno value, a failure through host->fail() so that the user
 * learns why.  A callback that fails leaves nothing behind.
 *
 * Structs only grow, at the end: check `size` before using a member that the
 * first ABI lacks, and ignore flags that you do not know.  PIN_PLUGIN_ABI
 * changes only if that is not enough. */
#ifndef PINALLOC_PLUGIN_H
#define PINALLOC_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIN_PLUGIN_ABI 1
#define PIN_PLUGIN_SYMBOL "pinalloc_plugin"

#if defined(__GNUC__)
#define PIN_PLUGIN_EXPORT __attribute__((__visibility__("default")))
#define PIN_PLUGIN_PRINTF(text, first) __attribute__((__format__(__printf__, text, first)))
#else
#define PIN_PLUGIN_EXPORT
#define PIN_PLUGIN_PRINTF(text, first)
#endif

/* Services of the host.  The table lives as long as the process. */
struct pin_host {
	uint32_t abi;
	uint32_t size;

	/* Says why the running callback fails, and returns `error`. */
	int (*fail)(int error, const char *format, ...) PIN_PLUGIN_PRINTF(2, 3);
	void (*warn)(const char *format, ...) PIN_PLUGIN_PRINTF(1, 2);
	void (*debug)(const char *format, ...) PIN_PLUGIN_PRINTF(1, 2);

	/* Bracket every driver call with these two, for the counters and the
	 * trace.  The format describes the call's arguments. */
	uint64_t (*call_begin)(void);
	void (*call_end)(uint64_t begin, const char *plugin, const char *function, int64_t result,
			 const char *format, ...) PIN_PLUGIN_PRINTF(5, 6);

	/* Call it before starting a device, with the ordinal asked for or -1.  0
	 * means that the program's offload runtime has started one of its own, on
	 * this thread, so start none.  A runtime dies of a device that does not
	 * start, so it is given only one that passes `can_start`.  Check `size` first. */
	int (*ask_runtime)(const char *plugin, int ordinal, int (*can_start)(int ordinal));
};

#define PIN_OFFER_ALLOCATE 0x1u        /* allocate works: the plugin can be the provider */
#define PIN_OFFER_REGISTER 0x2u        /* register_range works on all its devices */
#define PIN_OFFER_PREFER_REGISTER 0x4u /* as the provider, it would rather register */

/* Memory that the driver knows behaves differently: a copy may outlast its
 * call, say.  So it gets malloc's heap only after pin_wait_registered(). */
#define PIN_OFFER_HEAP_ON_REQUEST 0x8u

/* The driver confuses ranges that begin at one address, and others may give it
 * any block.  So its ranges begin with a lead, in which there is no block. */
#define PIN_OFFER_NEEDS_LEAD 0x10u

/* Its pinning leaves pages free to be swapped out, so the host locks them. */
#define PIN_OFFER_NEEDS_LOCK 0x20u

/* Its devices are another plugin's, and are not listed again. */
#define PIN_OFFER_NO_DEVICES 0x40u

/* Its driver keeps pages in a way that no kernel heeds at a fork, as with
 * get_user_pages or vmsplice.  So the host keeps them from the child, and gives
 * that a copy, as it does for every plugin before Linux 5.12. */
#define PIN_OFFER_NEEDS_FORK_GUARD 0x80u

/* What a started plugin can do.  The host presets one device and the flags
 * that the callbacks imply; the plugin corrects both. */
struct pin_offer {
	uint32_t size;
	uint32_t flags;
	int device_count;
};

struct pin_plugin_device {
	uint32_t size;
	int node;       /* nearest NUMA node; preset to -1 */
	char name[100]; /* preset to the plugin's name */
};

#define PIN_RANGE_READ_ONLY 0x1u /* from the host: the pages cannot be written */
#define PIN_RANGE_BORROWED 0x2u  /* from the plugin: someone else's registration covers it */
#define PIN_RANGE_LOST 0x4u      /* from the host: is_lost said so; drop only your records */

/* From the host, for the heap of a program that knows nothing of us, or while
 * its runtime is shut down.  Start no device for it (give EAGAIN) and borrow
 * nothing (give EEXIST); it is offered again later. */
#define PIN_RANGE_PASSIVE 0x8u

/* From the host, despite PIN_OFFER_NEEDS_LEAD: a block may begin at the base,
 * as the region is older than the need, or had no room in front. */
#define PIN_RANGE_NO_LEAD 0x10u

/* From the host, to unregister_range: no other plugin has the range, and its
 * pages are unmapped next.  Give EBUSY while the driver still has them. */
#define PIN_RANGE_LAST 0x20u

/* From the host, to allocate: the program's runtime may end its contexts while
 * blocks are alive, so use one that it cannot end. */
#define PIN_RANGE_OUTLAST 0x40u

/* One allocation or registration.  The host keeps it, and passes it back
 * with what the plugin stored, perhaps as a copy: keep no pointer to it.
 * A plugin does not change `length`. */
struct pin_range {
	uint32_t size;
	uint32_t flags;
	void *base; /* set by allocate; given to register_range, and not always page-aligned */
	size_t length;
	void *device_base;   /* the devices' address for base; NULL means the same */
	int device;          /* ordinal of the device that asked for it, or -1 */
	int node;            /* NUMA node that the pages should be on, or -1 */
	uintptr_t cookie[2]; /* the plugin's own; pin_get_handle() gives the first */

	/* If not 0, what current_context gave on the thread that asked for the
	 * range.  It may have ended since.  Check `size` first. */
	uint64_t context;
};

/* The device will finish the work with no help from the program, so a request
 * that finds no room may wait for the hold. */
#define PIN_HOLD_ENDS_ALONE 0x1u

/* The hold lasts as long as an object that the program keeps, such as a graph.
 * So pin_unregister() and pin_segment_close() do not wait for it. */
#define PIN_HOLD_FOLLOWS_GRAPH 0x2u

/* Its start and join neither call pinalloc nor wait for a thread that does, so
 * other threads' requests can wait for a slow driver. */
#define PIN_PLUGIN_SELF_CONTAINED 0x1u

/* All callbacks are optional, but allocate needs release, register_range needs
 * unregister_range, and hold_begin needs hold_poll. */
struct pin_plugin {
	uint32_t abi;     /* PIN_PLUGIN_ABI */
	uint32_t size;    /* sizeof(struct pin_plugin) */
	const char *name; /* at most 31 bytes */
	void *user_data;  /* for a plugin in a file; pin_attach_plugin() passes its own */

	/* Starts the driver.  ENODEV means no driver or no device, and the plugin
	 * is skipped in silence.  EAGAIN, from a file that can join, means that the
	 * program does not use the driver yet; join is tried before each new
	 * region. */
	int (*start)(void *user_data, const struct pin_host *host, struct pin_offer *offer);

	/* As start, but only if the program has already started the driver and
	 * chosen a device.  Until then it loads and starts nothing, gives EAGAIN,
	 * or EINPROGRESS once the driver runs, and is asked again.  After start or
	 * join has succeeded, neither is called. */
	int (*join)(void *user_data, const struct pin_host *host, struct pin_offer *offer);

	/* Undoes a successful start or join, once no range or hold is left.  It is
	 * not called at exit. */
	void (*stop)(void *user_data);

	int (*describe_device)(void *user_data, int ordinal, struct pin_plugin_device *device);

	/* Page-locked memory of range->length bytes, with any alignment and
	 * contents, that all the plugin's devices can use.  A release that fails
	 * is asked for again later.  A forked child makes no use of the memory,
	 * so it is best mapped shared or with MADV_DONTFORK. */
	int (*allocate)(void *user_data, struct pin_range *range);
	int (*release)(void *user_data, struct pin_range *range);

	/* Pins existing memory for all the plugin's devices.  If one registration
	 * by someone else covers it all, set PIN_RANGE_BORROWED, succeed, and leave
	 * that registration alone in unregister_range.  EEXIST means a partial
	 * overlap that the driver cannot serve.  After unregister_range fails, the
	 * host asks again later and keeps its own memory mapped until then; a
	 * range from pin_register() may be unmapped sooner.  ESHUTDOWN, for a
	 * driver that is gone at exit, raises no warning, nor does EBUSY. */
	int (*register_range)(void *user_data, struct pin_range *range);
	int (*unregister_range)(void *user_data, struct pin_range *range);

	/* The number of device resets noticed so far; asked before each new region
	 * and by pin_trim().  When it changes, the host asks of each range whether
	 * it was lost; non-zero means yes. */
	uint64_t (*count_resets)(void *user_data);
	int (*is_lost)(void *user_data, const struct pin_range *range);

	/* hold_begin marks the present end of `work`.  hold_poll gives 0 once that
	 * has been reached, EAGAIN before, and another error if it cannot tell; it
	 * must not block.  ESHUTDOWN, for a driver that is gone at exit, raises no
	 * warning.  hold_end follows the poll that gave 0. */
	int (*hold_begin)(void *user_data, uintptr_t work, uintptr_t *token);
	int (*hold_poll)(void *user_data, uintptr_t token);
	void (*hold_end)(void *user_data, uintptr_t token);

	uint64_t flags; /* PIN_PLUGIN_ */

	/* Asked once, after hold_begin: PIN_HOLD_ flags. */
	uint32_t (*hold_flags)(void *user_data, uintptr_t token);

	/* A number for the calling thread's context, or 0.  Where another thread
	 * registers a range for this one, the range has that number. */
	uint64_t (*current_context)(void *user_data);
};

/* What a plugin in a file defines. */
extern PIN_PLUGIN_EXPORT const struct pin_plugin pinalloc_plugin;

#ifdef __cplusplus
}
#endif

#endif
