/* pinalloc.h - pinned (page-locked) host memory.
 *
 * Every function may be called from any thread.  Those that return int give 0
 * or an errno value, unless they say otherwise; those that return a pointer
 * fail with NULL and set errno.  pin_last_error() has the cause in words.
 * A null allocator means the default one.
 *
 * The manual pages are made from the comments that open with two stars. */
#ifndef PINALLOC_H
#define PINALLOC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIN_VERSION_MAJOR 0
#define PIN_VERSION_MINOR 3
#define PIN_VERSION_PATCH 0

/* Plugins that can be in use at once. */
#define PIN_MAX_PLUGINS 16

/* Beside a thread cache, even the jump through the PLT counts. */
#ifdef PIN_STATIC_BUILD /* whatever embeds the static library must export none of it */
#define PIN_EXPORT
#elif defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define PIN_EXPORT __attribute__((__visibility__("default"), __noplt__))
#elif defined(__GNUC__)
#define PIN_EXPORT __attribute__((__visibility__("default")))
#else
#define PIN_EXPORT
#endif

typedef struct pin_allocator pin_allocator_t;
typedef struct pin_segment pin_segment_t;

/* Keys and values below 1024 have the numbers and meanings of OpenMP 6.0. */
typedef enum pin_trait_key {
	PIN_ATK_SYNC_HINT = 1,
	PIN_ATK_ALIGNMENT = 2,
	PIN_ATK_ACCESS = 3,
	PIN_ATK_POOL_SIZE = 4,
	PIN_ATK_FALLBACK = 5,
	PIN_ATK_FB_DATA = 6,
	PIN_ATK_PINNED = 7,
	PIN_ATK_PARTITION = 8,
	PIN_ATK_PIN_DEVICE = 9,
	PIN_ATK_PREFERRED_DEVICE = 10,
	PIN_ATK_PART_SIZE = 14,
	PIN_ATK_NUMA_NODE = 1024,
	PIN_ATK_HUGE_PAGES = 1025,
	PIN_ATK_METHOD = 1026,
	PIN_ATK_FORK = 1027,
	PIN_ATK_UNIT = 1028,
	PIN_ATK_BACKGROUND = 1029,
	PIN_ATK_READ_ONLY = 1030
} pin_trait_key_t;

typedef enum pin_trait_value {
	PIN_ATV_FALSE = 0,
	PIN_ATV_TRUE = 1,
	PIN_ATV_CONTENDED = 3,
	PIN_ATV_UNCONTENDED = 4,
	PIN_ATV_SERIALIZED = 5,
	PIN_ATV_PRIVATE = 6,
	PIN_ATV_DEVICE = 7,
	PIN_ATV_THREAD = 8,
	PIN_ATV_PTEAM = 9,
	PIN_ATV_CGROUP = 10,
	PIN_ATV_DEFAULT_MEM_FB = 11,
	PIN_ATV_NULL_FB = 12,
	PIN_ATV_ABORT_FB = 13,
	PIN_ATV_ALLOCATOR_FB = 14,
	PIN_ATV_ENVIRONMENT = 15,
	PIN_ATV_NEAREST = 16,
	PIN_ATV_BLOCKED = 17,
	PIN_ATV_INTERLEAVED = 18,
	PIN_ATV_ALL = 19,
	PIN_ATV_MEMSPACE = 22,
	PIN_ATV_HUGE_OFF = 1024,
	PIN_ATV_HUGE_TRANSPARENT = 1025,
	PIN_ATV_HUGE_HUGETLB = 1026,
	PIN_ATV_METHOD_DRIVER = 1027,
	PIN_ATV_METHOD_REGISTER = 1028,
	PIN_ATV_FORK_COPY = 1029,
	PIN_ATV_FORK_OMIT = 1030,
	PIN_ATV_HUGE_HUGETLB_1G = 1031,
	PIN_ATV_FORK_ANY = 1032
} pin_trait_value_t;

/* As the value of any trait: what the trait is when left out. */
#define PIN_ATV_DEFAULT UINTPTR_MAX

typedef struct pin_trait {
	pin_trait_key_t key;
	uintptr_t value;
} pin_trait_t;

typedef enum pin_memory_state {
	PIN_STATE_UNKNOWN = 0,  /* not memory that pinalloc manages */
	PIN_STATE_PAGEABLE = 1, /* managed, but not pinned */
	PIN_STATE_LOCKED = 2,   /* locked by the kernel; no device knows it */
	PIN_STATE_DEVICE = 3    /* pinned by at least one device plugin */
} pin_state_t;

typedef enum pin_method {
	PIN_METHOD_NONE = 0,     /* private pages that nothing has pinned */
	PIN_METHOD_MLOCK = 1,    /* private pages, locked by the kernel */
	PIN_METHOD_REGISTER = 2, /* private pages, pinned by a driver */
	PIN_METHOD_DRIVER = 3    /* the provider's own allocation */
} pin_method_t;

typedef struct pin_info {
	size_t struct_size;                   /* set by the caller to sizeof(pin_info_t) */
	void *block;                          /* start of the block, range or segment */
	size_t block_size;                    /* its usable bytes */
	pin_allocator_t *allocator;           /* NULL for malloc's blocks and registered ranges */
	void *region;                         /* start of the range that devices register whole */
	size_t region_size;                   /* its bytes */
	pin_state_t state;                    /* as pin_state() */
	pin_method_t method;                  /* how the region was pinned */
	int node;                             /* NUMA node of the page asked about, or -1 */
	int holds;                            /* holds on the block not yet seen to end */
	const char *provider;                 /* plugin that pinned the region, or NULL */
	int plugin_count;                     /* entries in plugins */
	int refused_count;                    /* entries in refused */
	const char *plugins[PIN_MAX_PLUGINS]; /* plugins whose devices know the block */
	const char *refused[PIN_MAX_PLUGINS]; /* plugins that failed to register it */
} pin_info_t;

typedef struct pin_stats {
	size_t struct_size;               /* set by the caller to sizeof(pin_stats_t) */
	uint64_t live_bytes;              /* usable bytes of blocks not yet freed */
	uint64_t held_bytes;              /* of freed blocks that a hold keeps out of use */
	uint64_t cached_bytes;            /* of free blocks in thread and shared caches */
	uint64_t pinned_bytes;            /* locked or pinned by a device, in use or not */
	uint64_t peak_pinned_bytes;       /* the most that pinned_bytes has been */
	uint64_t idle_bytes;              /* in pinned regions that hold no block */
	uint64_t pageable_bytes;          /* in regions that are not pinned */
	uint64_t metadata_bytes;          /* ordinary memory used for bookkeeping */
	uint64_t budget_bytes;            /* the cap on pinned_bytes */
	uint64_t regions;                 /* regions and registered ranges that exist */
	uint64_t kernel_calls;            /* calls that map, place, lock or unlock regions */
	uint64_t kernel_ns;               /* time spent in them */
	uint64_t driver_calls;            /* calls that plugins made to their drivers */
	uint64_t driver_ns;               /* time spent in them */
	uint64_t downgrades_memlock;      /* not pinned: the memlock limit */
	uint64_t downgrades_budget;       /* not pinned: the budget or free memory */
	uint64_t downgrades_pool_size;    /* not pinned: the pool_size trait */
	uint64_t downgrades_driver;       /* not pinned: the provider failed */
	uint64_t downgrades_registration; /* pinned, but a plugin failed to register it */
	uint64_t downgrades_placement;    /* pinned, but not on the nodes or pages asked for */
} pin_stats_t;

typedef struct pin_device_description {
	size_t struct_size; /* set by the caller to sizeof(pin_device_info_t) */
	const char *plugin; /* name of the plugin that drives it */
	int ordinal;        /* its number within that plugin */
	int node;           /* nearest NUMA node, or -1 */
	int is_provider;    /* whether its plugin supplies the regions */
	char name[100];     /* the driver's name for it */
} pin_device_info_t;

typedef enum pin_severity { PIN_SEVERITY_WARNING = 1, PIN_SEVERITY_FATAL = 2 } pin_severity_t;

typedef void (*pin_handler_t)(pin_severity_t severity, const char *message, void *arg);

struct pin_plugin; /* see pinalloc-plugin.h */

/**
 * pin_init_allocator - create an allocator with the given traits
 *
 * Each key may occur once.  A trait either takes effect or is refused here.  Unlike in OpenMP,
 * pinned defaults to true and fallback to null_fb.  Allocators that ask for the same placement
 * share their pinned memory.  32,000 allocators can exist at once, 16,000 of them with a
 * pool_size.  Only the method, pin_device and preferred_device traits start the targets.
 *
 * Return: the allocator, or NULL.
 *
 * Errors:
 * EINVAL: a key or value is unknown, repeated or out of range, or two traits contradict.
 * ENODEV: the device or NUMA node does not exist or may not be used.
 * ENOTSUP: the provider or the machine cannot honour a trait.
 * ENOMEM: there are too many allocators or placements.
 */
PIN_EXPORT pin_allocator_t *pin_init_allocator(int ntraits, const pin_trait_t traits[]);

/**
 * pin_destroy_allocator - free an allocator and its blocks
 *
 * Held blocks stay out of use until their holds end.  A block that the fb_data allocator served
 * belongs to that allocator and lives on.  NULL and the default allocator are ignored.  It
 * takes time in proportion to the requests that the allocator has served.
 */
PIN_EXPORT void pin_destroy_allocator(pin_allocator_t *allocator);

/**
 * pin_alloc - allocate pinned memory
 *
 * The block is aligned to 16 bytes or to the allocator's alignment trait, whichever is larger,
 * and lies inside one driver registration.  The first request for pinned memory starts the
 * targets.  A request that cannot be met follows the allocator's fallback trait.
 *
 * Where freed blocks have the room and CUDA or HIP streams still hold them, the request waits for
 * that work, for up to 10 seconds.  If it then fails, the error names the holds.
 *
 * Do not call munlock() on a block, or munlockall() while pinalloc has any memory.  The kernel does
 * not count locks, so that would unlock other blocks too, and pinalloc would not know.
 *
 * Return: the block, or NULL.  A size of 0 gives NULL and is not an error.
 *
 * Errors:
 * ENOMEM: the size overflows, or a limit or the driver refused the memory.
 */
PIN_EXPORT void *pin_alloc(size_t size, pin_allocator_t *allocator);

/**
 * pin_calloc - allocate a zeroed array of pinned memory
 *
 * As pin_alloc(), for count elements of size bytes each.
 *
 * Return: the block, or NULL.
 *
 * Errors:
 * ENOMEM: the product overflows, or as for pin_alloc().
 */
PIN_EXPORT void *pin_calloc(size_t count, size_t size, pin_allocator_t *allocator);

/**
 * pin_aligned_alloc - allocate aligned pinned memory
 *
 * As pin_alloc(), aligned to at least alignment.  The size need not be a multiple of it.
 *
 * Return: the block, or NULL.
 *
 * Errors:
 * EINVAL: alignment is not a power of two.
 * ENOMEM: as for pin_alloc().
 */
PIN_EXPORT void *pin_aligned_alloc(size_t alignment, size_t size, pin_allocator_t *allocator);

/**
 * pin_aligned_calloc - allocate an aligned, zeroed array of pinned memory
 *
 * As pin_calloc(), aligned to at least alignment.
 *
 * Return: the block, or NULL.
 *
 * Errors:
 * EINVAL: alignment is not a power of two.
 * ENOMEM: as for pin_calloc().
 */
PIN_EXPORT void *pin_aligned_calloc(size_t alignment, size_t count, size_t size,
				    pin_allocator_t *allocator);

/**
 * pin_alloc_cached - allocate pinned memory only if that cannot wait
 *
 * As pin_aligned_alloc(), but only from the calling thread's cache.  It takes no lock and makes no
 * call to the kernel or a driver.  So a caller that has a lock of its own, such as Python's GIL,
 * can try this first, and release that lock only for pin_aligned_alloc(), which refills the cache.
 *
 * Return: the block, or NULL, which is no error and leaves errno alone.  It is always NULL for
 * more than 32 KiB, and for allocators with some traits, such as pool_size.
 */
PIN_EXPORT void *pin_alloc_cached(size_t alignment, size_t size, pin_allocator_t *allocator);

/**
 * pin_realloc - resize a block, in place where possible
 *
 * A null allocator keeps the block's own.  A null block makes this pin_alloc(), and a size of 0
 * makes it pin_free().  A block that moves keeps the allocator's alignment, but not one that was
 * passed as an argument.  A held block always moves, and its holds stay on the old memory.
 * A block that shrinks may move too, so that a large region is not kept for a small block.
 *
 * Return: the resized block, or NULL, in which case the old one is untouched.
 *
 * Errors:
 * ENOMEM: as for pin_alloc().
 */
PIN_EXPORT void *pin_realloc(void *block, size_t size, pin_allocator_t *allocator);

/**
 * pin_free - free a block
 *
 * Never calls a driver, never waits for a hold and leaves errno alone, so it is safe in a stream
 * callback and after the driver has shut down.  NULL is ignored.  A block that is already free, a
 * pointer into the middle of one and a pointer that pinalloc did not hand out are fatal errors.
 */
PIN_EXPORT void pin_free(void *block);

/**
 * pin_usable_size - tell how many bytes of a block may be used
 *
 * Anything but NULL or a live block is a fatal error, as for pin_free().
 *
 * Return: at least the size that was asked for; 0 for NULL.
 */
PIN_EXPORT size_t pin_usable_size(const void *block);

/**
 * pin_state - tell whether an address is pinned
 *
 * Accepts any address and calls no driver.  It describes the memory, whether or not a block
 * is live there.
 *
 * Return: PIN_STATE_UNKNOWN, PIN_STATE_PAGEABLE, PIN_STATE_LOCKED or PIN_STATE_DEVICE.
 */
PIN_EXPORT pin_state_t pin_state(const void *address);

/**
 * pin_query - describe the block at an address
 *
 * The address may point anywhere into a live block, a range given to pin_register() or a segment.
 * In a segment, the region is the piece that has the address, or NULL while that is pageable.  The
 * block must not be freed meanwhile.  Set info->struct_size first.  The names that it stores stay
 * valid for the life of the process.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOENT: no live block, registered range or segment contains the address.
 * EINVAL: info is NULL or its struct_size is too small.
 */
PIN_EXPORT int pin_query(const void *address, pin_info_t *info);

/**
 * pin_device_pointer - translate an address for a plugin's devices
 *
 * The address may point anywhere into a block, registered range or segment.  A null plugin means
 * the first one that knows the memory.  Calls no driver, and for a block that the plugin knows it
 * takes no lock.
 *
 * Return: the address that the plugin's devices use, or NULL.
 *
 * Errors:
 * ENOENT: pinalloc does not manage the address.
 * ENODEV: the plugin is not in use or does not know the memory.
 */
PIN_EXPORT void *pin_device_pointer(const void *address, const char *plugin);

/**
 * pin_get_handle - get what a plugin has stored for the memory at an address
 *
 * The handle is the cookie[0] that the plugin set when it pinned the region, such as an ibv_mr
 * pointer or the index of an io_uring buffer.  It is valid while the block is live or held, until
 * the plugin is detached or its device is reset.  The address may point anywhere into a block or
 * registered range.  Makes no system call, and for a pinned block takes no lock.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOENT: pinalloc does not manage the address.
 * ENODEV: the plugin is not in use or does not know the memory.
 * EINVAL: plugin or handle is NULL.
 */
PIN_EXPORT int pin_get_handle(const void *address, const char *plugin, uintptr_t *handle);

/**
 * pin_reserve - pin memory ahead of need
 *
 * Pins one more region of size bytes for the allocator's placement and keeps it, used or not,
 * until pin_trim().  The fallback and pool_size traits do not apply.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOMEM: as for pin_alloc().
 */
PIN_EXPORT int pin_reserve(size_t size, pin_allocator_t *allocator);

/**
 * pin_trim - give idle pinned memory back
 *
 * Collects ended holds, empties the caches of all threads, ends reservations and releases every
 * region that holds no block.  Where no driver has a region, it also unlocks the free pages between
 * blocks.  Call it after resetting a device: it registers the surviving
 * regions again and retires those that the driver destroyed.
 *
 * Return: the number of bytes released.
 */
PIN_EXPORT size_t pin_trim(void);

/**
 * pin_get_stats - read the counters of the process
 *
 * Set stats->struct_size first.  The figures are exact when no other thread is allocating.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * EINVAL: stats is NULL or its struct_size is too small.
 */
PIN_EXPORT int pin_get_stats(pin_stats_t *stats);

/**
 * pin_last_error - describe this thread's last failure
 *
 * A call that succeeds does not change it.
 *
 * Return: text that is valid until the thread's next failure; empty if there has been none.
 */
PIN_EXPORT const char *pin_last_error(void);

/**
 * pin_hold - keep a block out of use until a callback reports completion
 *
 * Once freed, the block that contains the address is not reused, trimmed or unpinned until every
 * hold on it has ended.  This hold ends when is_done(arg) returns non-zero.  It is called from
 * any thread, pinalloc's own too, or inside any call that may allocate, hold or trim; but never
 * from a free, under no lock of ours, and never again once it has returned non-zero.  It must not
 * block, and cannot be cancelled.
 *
 * The address may also lie in a registered range or a segment.  pin_unregister() or
 * pin_segment_close() then waits for the hold.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOENT: no live block, registered range or segment contains the address.
 * EINVAL: is_done is NULL.
 * ENOMEM: the hold could not be recorded.
 */
PIN_EXPORT int pin_hold(const void *address, int (*is_done)(void *arg), void *arg);

/**
 * pin_hold_device - keep a block out of use until device work has ended
 *
 * As pin_hold().  For the plugins "cuda" and "hip", work is a stream, and the hold ends when all
 * that has been queued on it so far is done.  For "hsa", work is the handle of a signal, and the
 * hold ends when the signal reaches 0; keep it alive and do not re-arm it until pin_wait_holds()
 * has returned.  An error from the driver does not end a hold.
 *
 * On a stream that is capturing, the hold lasts until the graph and all its executables are
 * gone.  It does not cover what was queued before the capture began, and keeps only a block: leave
 * a range registered, or a segment open, until the graph's last launch has ended.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOENT: no live block, registered range or segment contains the address.
 * ENODEV: the plugin is not in use.
 * ENOTSUP: the plugin has no holds, or cannot follow the capture that the stream is part of.
 * EINVAL: the plugin rejects work, as "hsa" does a handle of 0.
 * ENOMEM: the hold could not be recorded.
 * EIO: the driver failed.
 */
PIN_EXPORT int pin_hold_device(const void *address, const char *plugin, uintptr_t work);

/**
 * pin_free_after - free a block once device work has ended
 *
 * As pin_hold_device() and then pin_free(), but it cannot fail.  Where the plugin's driver can
 * have no work, as on a machine without it or in a forked child, the block is freed at once.  If
 * work may be pending and no hold can be made, or the plugin's name is unknown, the block stays
 * out of use for good, and the first such case prints a warning with the cause.
 *
 * Under a malloc replacement it takes any block from malloc().  It does nothing for NULL.  Unlike
 * pin_free() it calls the driver, so a stream's callback may not.
 */
PIN_EXPORT void pin_free_after(void *block, const char *plugin, uintptr_t work);

/**
 * pin_wait_holds - wait until all earlier holds have ended
 *
 * When it returns 0, their signals and callback arguments are the caller's again.  A hold that
 * follows a graph makes it wait until that is destroyed.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * EIO: a driver could not tell whether its work has ended.  That hold remains; the others ended.
 * EDEADLK: it was called from an is_done callback.
 */
PIN_EXPORT int pin_wait_holds(void);

/**
 * pin_register - pin the caller's own memory in place
 *
 * Pins the range with every device, or with mlock when there is no provider that can register.
 * pinalloc never frees or reuses it.  A range inside a registered one, or inside a pinned block,
 * only counts a reference.  What someone else has locked or registered is used, and is left that
 * way by pin_unregister().  Unregister a range before unmapping it: a driver keeps the old pages,
 * and nothing can tell that new ones are at their addresses.  A failure changes nothing.
 *
 * After fork() the devices keep the parent's pages, and the child has a copy.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * EINVAL: the range is empty, wraps around, or covers pinalloc's memory without lying in one block.
 * EFAULT: part of the range is not mapped or not readable.
 * EEXIST: a driver cannot serve its overlap with a registration, or has yet to end one there.
 * EEXIST: it lies in a segment that is to be pinned, and not in one piece that is.
 * ENOTSUP: a driver cannot register this memory.
 * ENOMEM: a limit or the driver refused it.
 * EIO: the driver failed.
 * EDEADLK: the caller is a handler or a plugin, inside another such call.
 */
PIN_EXPORT int pin_register(void *address, size_t size);

/**
 * pin_unregister - undo one pin_register()
 *
 * The address and size must be those that were registered; a size of 0 means the latest range that
 * began at the address.  A range stays pinned, and must stay mapped, while another registration
 * lies inside it.  A page stays locked while a neighbour shares it.  If a driver fails to end the
 * registration, this still returns 0: pinalloc warns the first time and tries again later, as in
 * pin_trim().  The driver has the pages until then.
 *
 * It first waits for the earlier holds on addresses in the range, unless that lies in a block.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOENT: that range is not registered.
 * EIO: a driver could not tell whether a hold has ended.  The range stays registered.
 * EDEADLK: as for pin_register(), or the caller is a hold's callback and the range has holds.
 */
PIN_EXPORT int pin_unregister(void *address, size_t size);

/**
 * pin_segment_open - map and pin one large range: private memory, shared memory or a file
 *
 * With a null path the memory is private and zeroed.  Otherwise it is a shared mapping of the start
 * of that file, which is made, for its user alone, or lengthened as needed.  A size of 0 means the
 * file's own.  The file is never cut short, cleared or removed.  Any number of processes may open
 * one path at once.  The call starts the targets.
 *
 * It takes the traits of placement, huge pages, devices and fork, and these.  PIN_ATK_UNIT promises
 * that no copy crosses a multiple of so many bytes; the segment is then registered in pieces that
 * begin at such multiples, and otherwise in one.  With PIN_ATK_BACKGROUND the call returns at once,
 * and a thread pins piece by piece, in the caller's context; the memory can be used meanwhile.
 * PIN_ATK_READ_ONLY maps an existing file for reading.  With PIN_ATK_PINNED false it is only
 * mapped.
 *
 * Return: the segment, or NULL.
 *
 * Errors:
 * EINVAL: a trait is wrong, there is no size, or the file is too short to read or no regular file.
 * ENOMEM: the size overflows, or a limit or the driver refused the memory.
 * ENOSPC: the file's file system has too little space.
 * ENOTSUP: a driver cannot register this memory, or the machine cannot honour a trait.
 * EIO: the driver failed, or the file could not be read.
 * ENODEV: the device or NUMA node does not exist, or the file cannot be mapped.
 * EEXIST: as for pin_segment_wait().
 * EFBIG: the file may not be so large.
 * ENOENT: the file or its folder is missing.  Other errors of open() are passed on too.
 */
PIN_EXPORT pin_segment_t *pin_segment_open(const char *path, size_t size, int ntraits,
					   const pin_trait_t traits[]);

/**
 * pin_segment_base - tell where a segment begins
 *
 * Return: its first byte, which is the start of a page.
 */
PIN_EXPORT void *pin_segment_base(const pin_segment_t *segment);

/**
 * pin_segment_size - tell how large a segment is
 *
 * Return: the size that was asked for, or that the file had.
 */
PIN_EXPORT size_t pin_segment_size(const pin_segment_t *segment);

/**
 * pin_segment_pinned - tell how much of a segment is pinned so far
 *
 * It takes no lock.
 *
 * Return: the number of bytes from the start; 0 in a forked child.
 */
PIN_EXPORT size_t pin_segment_pinned(const pin_segment_t *segment);

/**
 * pin_segment_wait - wait until the start of a segment is pinned
 *
 * More bytes than the segment has mean all of it.  Where pinalloc may start no thread, this call
 * does the pinning.  After a failure, the data and the pieces before it stay as they are.
 *
 * Return: 0, or the error that ended the pinning before that many bytes.
 *
 * Errors:
 * ENOMEM: a limit or the driver refused the memory.
 * ENOSPC: the file's file system is full.
 * ENOTSUP: a driver cannot register it, it is not to be pinned, or this is a forked child.
 * EEXIST: the driver will not have a page in two pieces; take a unit of whole pages.
 * EIO: the driver failed, or the file could not be read.
 * ECANCELED: the process is exiting.
 */
PIN_EXPORT int pin_segment_wait(pin_segment_t *segment, size_t bytes);

/**
 * pin_segment_close - unpin and unmap a segment
 *
 * It stops the pinning after the piece in hand, and waits for the segment's holds.  If a driver
 * cannot tell whether one has ended, the memory stays, with a warning.  No other thread may be
 * using the segment, and a handler or a hold's callback may not call this.  NULL is ignored.
 */
PIN_EXPORT void pin_segment_close(pin_segment_t *segment);

/**
 * pin_configure - change settings without the environment
 *
 * The text is a list such as "max=2G, plugins=none".  A name is that of a variable in pinalloc(7),
 * without PINALLOC_ and in any letter case, and its value takes the variable's place.  With
 * "environment=off" no variable is read.  Call it before anything else.  Later, environment,
 * trace, min_size, decay and threads can no longer change; nor can plugins and plugin_path once
 * the targets have started, or allocator once the default allocator has been used.  A failure
 * changes nothing.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * EINVAL: settings is NULL, or a name or a value is wrong.
 * EBUSY: it is too late to change one of them.
 * ENOMEM: they could not be recorded.
 */
PIN_EXPORT int pin_configure(const char *settings);

/**
 * pin_init - start the targets now
 *
 * Loads the plugins and chooses the provider, which otherwise happens on the first request for
 * pinned memory.  A conflict between plugins is fatal there, and an error here.
 *
 * Return: 0 or an error number.  Having no device is not an error.
 *
 * Errors:
 * EINVAL: the plugins conflict.
 * EAGAIN: after 30 seconds, another thread is still starting them, or is loading a library.
 */
PIN_EXPORT int pin_init(void);

/**
 * pin_version - tell the library's version
 *
 * Return: text of the form "major.minor.patch".
 */
PIN_EXPORT const char *pin_version(void);

/**
 * pin_device_count - count the devices
 *
 * Starts the targets.  Devices are numbered from 0, by plugin and then in the driver's order.
 * Detaching a plugin renumbers the devices after its own.
 *
 * Return: the number of devices.
 */
PIN_EXPORT int pin_device_count(void);

/**
 * pin_device_info - describe a device
 *
 * Starts the targets.  Set info->struct_size first.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENODEV: there is no such device.
 * EINVAL: info is NULL or its struct_size is too small.
 */
PIN_EXPORT int pin_device_info(int device, pin_device_info_t *info);

/**
 * pin_find_device - look a device up by its plugin and the driver's number for it
 *
 * Starts the targets.
 *
 * Return: the device's number, or -1 with errno set.
 *
 * Errors:
 * ENODEV: there is no such device.
 */
PIN_EXPORT int pin_find_device(const char *plugin, int ordinal);

/**
 * pin_attach_plugin - add a runtime's own devices
 *
 * Starts the plugin at once and registers the existing regions with it.  Every callback receives
 * user_data.  The descriptor is copied.  A plugin attached before the targets start comes before
 * those of PINALLOC_PLUGINS, replaces a default one of the same name, and may become the
 * provider.  One attached later becomes the provider if there is none; otherwise, if it allocates,
 * it must also be able to register.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * EINVAL: the descriptor is malformed or has another ABI.
 * EEXIST: a plugin of that name is in use.
 * ENODEV: the plugin found no device.
 * ENOTSUP: it allocates but cannot register, and the provider has been chosen.
 * ENOSPC: there are too many plugins.
 * ENOMEM: the plugin could not be recorded.
 * EDEADLK: the caller is a plugin that is starting or stopping.
 * EIO: under PINALLOC_STRICT, it failed to register an existing region.
 */
PIN_EXPORT int pin_attach_plugin(const struct pin_plugin *descriptor, void *user_data);

/**
 * pin_detach_plugin - remove a plugin that pin_attach_plugin() added
 *
 * Unregisters every region from it and stops it.  No callback runs after this returns.  Blocks
 * that it has provided stay safe to free, but are no longer pinned.  Those of method register keep
 * their data.  Those of method driver were its own memory, and must not be touched.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOENT: no plugin of that name is attached.
 * EBUSY: it has holds pending.
 * EDEADLK: the caller is a plugin that is starting or stopping.
 * EIO: it failed to unregister a region, and stays attached.
 */
PIN_EXPORT int pin_detach_plugin(const char *name);

/**
 * pin_wait_registered - give the drivers every block, and wait until they have
 *
 * When this returns, every earlier block has been offered to every driver that the program has
 * started.  It starts no driver, so choose a device first.
 *
 * With the malloc replacement, this call is what lets CUDA, HSA and HIP have the heap, which brings
 * all of its pages into memory; later regions reach them in the background.  From then on an
 * asynchronous copy of any block from malloc() may still be running when its call returns, so wait
 * for it before using or freeing the block.
 *
 * Return: 0 or an error number.
 *
 * Errors:
 * ENOMEM: memory or the budget has no room for the heap's untouched pages.
 * EIO: a plugin failed to register a region; pin_query() tells which blocks are affected.
 * ENOTSUP: the program runs under "pinalloc run --on-use".
 */
PIN_EXPORT int pin_wait_registered(void);

/**
 * pin_set_handler - receive warnings and fatal errors
 *
 * The handler gets each message in place of stderr, without the "pinalloc: " prefix or a
 * newline, on the thread that raised it.  It may allocate, free and query, but must not register,
 * unregister, attach, detach or wait.  If it returns from a fatal error, the process aborts.  NULL
 * restores the default.
 */
PIN_EXPORT void pin_set_handler(pin_handler_t handler, void *arg);

#ifdef __cplusplus
}
#endif

#endif
