/* player.h - a seeded CUDA program that knows nothing of pinalloc, and prints all that it observes.
 *
 * It is right for any driver that reads a pageable source, and writes a pageable destination,
 * before the call returns.  So it prints the same with and without libpinalloc-on-use.so. */
#ifndef PIN_SELFTEST_PLAYER_H
#define PIN_SELFTEST_PLAYER_H

#include "base/compiler.h"
#include "tool/bench/gpu.h"

/* Large enough for that library, and for its direct copies. */
#define BLOCK_SIZE PIN_MIB
#define COPY_SIZE (64 * PIN_KIB)

enum { STATUS_CANNOT_PLAY = 77, STALL_SECONDS = 2 };

/* Ends a line where the driver by itself does what no program can rely on, such as to wait for a
 * stalled stream.  The library may then do either. */
#define ANYTHING_GOES " (unreliable)"

#define KERNELS_USE_PAGEABLE "kernels can use pageable memory"
#define HAZARDS "hazards" /* in place of a seed */

/* A thread's part of the device. */
struct lane {
	unsigned int seed;
	CUcontext context;
	CUstream stream;
	CUdeviceptr device; /* BLOCK_SIZE bytes */
	void *array;        /* COPY_SIZE bytes */
	char *pinned;       /* likewise */
	char *block;        /* from malloc */
	size_t size;
	uint64_t digest; /* of what a thread that may not print has observed */
	bool is_quiet;
	const char *heading; /* of each line, or NULL */
};

/* Takes random steps.  Seed 0 tries every entry point instead. */
void play(unsigned int seed, int steps);

/* player-hazards.c */
void play_hazards(void);

/* The steps that both have.  The first opens the primary context, and the third makes a new block
 * and has it registered. */
void begin_play(struct lane *lane);
void new_block_of(struct lane *lane, size_t size); /* 0 only frees the old one */
void start_afresh(struct lane *lane);
void warm(struct lane *lane);
void observe_device(struct lane *lane);
void upload_and_overwrite(struct lane *lane, size_t size);

/* The stream waits for this very thread, which then observes whether some call has waited for it.
 */
void stall(CUstream stream);
void resume(struct lane *lane);

/* player-calls.c */
typedef CUresult any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
			      uintptr_t, uintptr_t, uintptr_t);

size_t pick(struct lane *lane, size_t count);
PIN_PRINTF(2, 3) void observe(struct lane *lane, const char *format, ...);
void observe_memory(struct lane *lane, const char *what, const void *memory, size_t size);
void scribble(struct lane *lane, char *memory, size_t size);

/* By one of the ways to the driver.  NULL if it has no such function. */
any_function *find_function(struct lane *lane, const char *name);

/* Observes the result too.  A function that the driver lacks gives CUDA_ERROR_NOT_SUPPORTED. */
CUresult call_with(struct lane *lane, const char *name, const uintptr_t words[9]);
#define CALL(lane, name, ...) call_with(lane, name, (const uintptr_t[9]){ __VA_ARGS__ })
#define AT(pointer) ((uintptr_t)(pointer))

/* player-forms.c: the calls that name a block.  Each has two variants and two directions. */
extern const size_t form_count;
bool is_graph_form(size_t form);
void use_form(struct lane *lane, size_t form, bool is_per_thread, bool is_upload, bool is_busy);

#endif
