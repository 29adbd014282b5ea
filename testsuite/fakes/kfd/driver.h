/* driver.h - what the files of the stand-in share.
 *
 * One lock guards all state.  A malloc replacement calls munmap(), which takes that lock, so
 * nothing allocates under it and the tables have fixed sizes. */
#ifndef TEST_KFD_DRIVER_H
#define TEST_KFD_DRIVER_H

#include "kfd.h"

#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <stdio.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))

enum { MOST_GPUS = 16, MOST_NODES = 64, FIRST_GPU_ID = 1000, FIRST_RENDER_MINOR = 128 };

/* What a runtime maps of the driver's file.  ROCr takes the low 32 bits of a GPU's first doorbell
 * for the offset within its page. */
#define EVENTS_OFFSET ((uint64_t)1 << 20)
#define DOORBELLS_OFFSET(gpu) ((uint64_t)((gpu) + 1) << 32)
#define BUFFERS_OFFSET ((uint64_t)1 << 40)

/* The kernel's interface passes pointers as integers. */
static inline void *as_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

static inline bool overlaps(uint64_t one, uint64_t one_size, uint64_t other, uint64_t other_size)
{
	return one < other + other_size && other < one + one_size;
}

static inline bool contains(uint64_t base, uint64_t length, uint64_t address, uint64_t size)
{
	return address - base < length && size <= length - (address - base);
}

/* process.c */
struct settings {
	bool is_absent;
	bool has_svm;
	bool allows_munmap;
	bool skips_kernels;
	bool drops_blits;
	int gpus;
	int nodes;
	int first_node;
	uint64_t empty_nodes;
	uint64_t lone_nodes;
	uint64_t node_bytes;
};

const struct settings *settings(void);
int gpu_with_id(uint32_t id); /* -1 if there is none */
void lock_driver(void);
void unlock_driver(void);
bool await_change(const struct timespec *deadline); /* false once that has passed */
void announce_change(void);
uint64_t nanoseconds(void);
__attribute__((noreturn, format(printf, 1, 2))) void violation(const char *format, ...);
int open_driver_file(void);
int driver_file(void);
bool is_driver_file(int file);
bool is_open_here(void); /* by this very process */
void forbid_in_child(const char *what);

/* faults.c.  Gives the errno with which the call must fail, or 0; all take the lock. */
int enter_call(enum kfd_call call);
void order_failure(const char *order, int error);
void fail_nth(unsigned int calls, uint64_t nth, int error);
void fail_from(unsigned int calls, uint64_t nth, int error);
void stop_failing(void);
uint64_t failure_count(void);
uint64_t call_count(unsigned int calls);
void block_call(unsigned int calls);
void wait_until_blocked(void);
void unblock_call(void);

/* sysfs.c */
bool is_our_path(const char *path);
bool print_file(const char *path, FILE *stream);
int count_entries(const char *path, const char **prefix); /* -1 if it is no folder */

/* ioctl.c.  It and the handlers that take the kernel's arguments give an errno, or 0. */
int handle_ioctl(unsigned long request, void *arguments);

/* ranges.c: every buffer and SVM range.  All of it is under the lock. */
enum range_kind { UNUSED, USERPTR, SVM, DRIVER_OWNED };

struct range {
	enum range_kind kind;
	uint64_t serial; /* rises with each new range */
	uint64_t host;
	uint64_t gpu_address;
	uint64_t size;
	uint64_t file_offset; /* of what the driver owns */
	uint32_t gpus;
	bool is_coherent;
	bool is_uncached;
};

struct range *add_range(struct range range);
void remove_range(struct range *range);
struct range *next_range(struct range *previous); /* NULL starts the walk, and ends it */
struct range *find_range(enum range_kind kind, uint64_t host, uint64_t size); /* that overlaps */
uint64_t handle_of(const struct range *range);
struct range *range_with_handle(uint64_t handle);
void *translate(int gpu, uint64_t address, uint64_t size);
void set_baseline(void);
size_t count_host_ranges(size_t *bytes);
void set_byte_limit(size_t most);
bool has_room_for(uint64_t size);

/* buffers.c */
int allocate_buffer(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments);
int free_buffer(const struct kfd_ioctl_free_memory_of_gpu_args *arguments);
int map_buffer(struct kfd_ioctl_map_memory_to_gpu_args *arguments, bool is_mapping);
bool are_pages_mapped(uint64_t address, uint64_t size);
void before_munmap(uint64_t address, uint64_t size);

/* svm.c */
int handle_svm(struct kfd_ioctl_svm_args *arguments);
void forget_svm(uint64_t address, uint64_t size);                /* under the lock */
bool svm_covers(uint64_t address, uint64_t size, uint32_t gpus); /* under the lock */

/* events.c */
int create_event(struct kfd_ioctl_create_event_args *arguments);
int change_event(unsigned int number, uint32_t id); /* the ioctls to destroy, set and reset */
int wait_for_events(struct kfd_ioctl_wait_events_args *arguments);
void raise_event(uint32_t id); /* under the lock */

/* queues.c */
struct queue {
	bool (*run_packet)(const struct queue *queue, uint64_t *position); /* NULL if unused */
	int gpu;
	uint64_t ring;
	uint64_t ring_size;
	uint64_t read_pointer;
	uint64_t write_pointer;
};

int create_queue(struct kfd_ioctl_create_queue_args *arguments);
int destroy_queue(uint32_t id);
void stall_queues(bool is_stalled);
bool queues_have_work(void);

/* aql.c and sdma.c.  Under the lock; false if the packet at the position has to wait. */
bool run_aql_packet(const struct queue *queue, uint64_t *position);
bool run_sdma_packet(const struct queue *queue, uint64_t *position);
bool run_blit_kernel(int gpu, uint64_t packet); /* false for any other kernel */
uint64_t skipped_kernels(void);

/* dma.c: a GPU's accesses, under the lock.  A width is 2, 4 or 8 bytes. */
uint64_t gpu_load(int gpu, uint64_t address, int width);
void gpu_store(int gpu, uint64_t address, int width, uint64_t value);
void gpu_add(int gpu, uint64_t address, uint64_t value);
void gpu_copy(int gpu, uint64_t target, uint64_t source, uint64_t size);
uint64_t copied_bytes(void);
extern kfd_copy_watcher *copy_watcher;

#endif
