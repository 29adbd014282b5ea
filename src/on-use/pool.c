/* pool.c - the records of the buffers, and which of them to keep. */
#include "on-use/pool.h"

#include "on-use/lull.h"

#include <stdlib.h>

#define LEAST_CAPACITY ((size_t)512)
#define LARGEST_LOOSE_FIT (4 * PIN_MIB)
#define ALWAYS_KEPT (64 * PIN_MIB)

/* Never held over a driver call. */
struct pin_mutex buffers_lock = PIN_MUTEX_INITIALIZER;

static struct pool {
	struct pin_ranges buffers;
	struct pin_queue idle;
	struct pin_list idle_by_order[64];
	size_t bytes;
	size_t idle_bytes;
	size_t peak_in_use;
	uint64_t last_serial;
} pool PIN_GUARDED_BY(buffers_lock);

static struct buffer *find(const void *address) PIN_REQUIRES(buffers_lock)
{
	return pin_list_entry(pin_ranges_next(&pool.buffers, address, 1, NULL), struct buffer,
			      span);
}

static void set_state(struct buffer *buffer, enum buffer_state state) PIN_REQUIRES(buffers_lock)
{
	if (buffer->state == IDLE) {
		pin_queue_remove(&pool.idle, &buffer->by_age);
		pin_list_remove(&buffer->by_size);
		pool.idle_bytes -= buffer->capacity;
	}
	buffer->state = state;
	if (state == IDLE) {
		pin_queue_append(&pool.idle, &buffer->by_age);
		pin_list_push(&pool.idle_by_order[pin_log2(buffer->capacity)], &buffer->by_size);
		pool.idle_bytes += buffer->capacity;
		buffer->idle_since = pin_now();
	}
	pool.peak_in_use = pin_max(pool.peak_in_use, pool.bytes - pool.idle_bytes);
}

static void refund(struct buffer *buffer)
{
	if (buffer->is_charged)
		pin_use.charge(-(ptrdiff_t)buffer->capacity);
	buffer->is_charged = false;
}

static void remove_record(struct buffer *buffer) PIN_REQUIRES(buffers_lock)
{
	set_state(buffer, CLAIMED);
	refund(buffer);
	pin_ranges_remove(&pool.buffers, &buffer->span);
	pool.bytes -= buffer->capacity;
	free(buffer);
}

/* Two sizes to each doubling. */
static size_t rounded(size_t size)
{
	size = pin_max(size, LEAST_CAPACITY);
	return pin_round_up(size, (size_t)1 << pin_log2(size) >> 1);
}

/* The slack cannot give way, so it is taken only once the program has been seen to free as much. */
size_t pool_capacity_for(size_t size)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	return size <= LARGEST_LOOSE_FIT && rounded(size) - size <= pool.idle_bytes + LEAST_CAPACITY
		       ? rounded(size)
		       : size;
}

struct buffer *pool_claim_idle(struct context *context, unsigned int kind, size_t size)
{
	size_t most = size <= LARGEST_LOOSE_FIT ? 2 * rounded(size) : size + size / 2;
	PIN_MUTEX_GUARD(&buffers_lock);

	for (unsigned int order = pin_log2(size); order <= pin_log2(most); order++) {
		pin_list_for_each(struct buffer, buffer, &pool.idle_by_order[order], by_size) {
			if (buffer->context == context && buffer->kind == kind &&
			    buffer->capacity >= size && buffer->capacity <= most) {
				set_state(buffer, CLAIMED);
				buffer->size = 0;
				return buffer;
			}
		}
	}
	return NULL;
}

struct buffer *pool_claim_new(struct context *context, unsigned int kind, void *base,
			      size_t capacity)
{
	struct buffer *buffer = malloc(sizeof(*buffer));

	if (!buffer)
		return NULL;
	*buffer = (struct buffer){ .context = context,
				   .kind = kind,
				   .base = base,
				   .capacity = capacity,
				   .state = CLAIMED };
	PIN_MUTEX_GUARD(&buffers_lock);
	pin_ranges_add(&pool.buffers, &buffer->span, base, capacity);
	pool.bytes += capacity;
	return buffer;
}

struct buffer *pool_claim_lent(const void *base)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	struct buffer *buffer = find(base);

	if (!buffer || buffer->state != LENT || buffer->base != base)
		return NULL;
	if (!get_living_context(buffer->context->handle)) {
		remove_record(buffer);
		return NULL;
	}
	set_state(buffer, CLAIMED);
	return buffer;
}

void pool_lend(struct buffer *buffer, size_t size)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	refund(buffer);
	buffer->size = size;
	buffer->serial = ++pool.last_serial;
	set_state(buffer, LENT);
	if (has_stood_down())
		remove_record(buffer);
}

bool pool_keep(struct buffer *buffer)
{

	if (buffer->capacity > pin_use.idle_cap())
		return false;
	buffer->is_charged = buffer->is_charged || pin_use.charge((ptrdiff_t)buffer->capacity);
	PIN_MUTEX_GUARD(&buffers_lock);
	if (!buffer->is_charged || has_stood_down())
		return false;
	buffer->size = 0;
	set_state(buffer, IDLE);
	return true;
}

void pool_forget(struct buffer *buffer)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	remove_record(buffer);
}

struct belief pool_describe(const void *address)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	const struct buffer *buffer = find(address);

	if (!buffer)
		return (struct belief){ .verdict = NOT_POOLED };
	bool is_inside = (size_t)((const char *)address - buffer->base) < buffer->size;

	return (struct belief){ is_inside ? ALLOCATED : UNKNOWN, buffer->size, buffer->serial };
}

/* The record goes first, as the driver may give the address to another thread at once. */
static void give_back(CUcontext handle, void *base)
{
	CUcontext popped;
	RELAX_CAPTURE;

	if (cuda.cuCtxPushCurrent_v2(handle) != CUDA_SUCCESS)
		return;
	TRACED(cuMemFreeHost, (base), "%p", base);
	cuda.cuCtxPopCurrent_v2(&popped);
}

/* The oldest idle buffer, unless it is newer than `since` and so many may be idle. */
static struct buffer *find_due(uint64_t since, size_t cap) PIN_REQUIRES(buffers_lock)
{
	struct buffer *buffer = pin_list_entry(pool.idle.list.first, struct buffer, by_age);
	bool is_due = buffer && (buffer->idle_since <= since || pool.idle_bytes > cap ||
				 pool.bytes > pin_max(2 * pool.peak_in_use, ALWAYS_KEPT));

	return is_due ? buffer : NULL;
}

static bool is_any_due(uint64_t since, size_t cap)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	return find_due(since, cap) != NULL;
}

/* The lock of the contexts is taken under ours, and never the other way. */
static bool free_oldest(uint64_t since, size_t cap)
{
	pin_mutex_lock(&buffers_lock);
	struct buffer *buffer = find_due(since, cap);
	bool is_due = buffer != NULL;
	struct context *context UNTIL_SCOPE_ENDS =
		is_due ? get_context(buffer->context->handle) : NULL;
	void *base = is_due ? buffer->base : NULL;

	if (is_due)
		remove_record(buffer);
	pin_mutex_unlock(&buffers_lock);
	if (context)
		give_back(context->handle, base);
	return is_due;
}

void pool_decay(bool needs_lull)
{
	const struct pin_decay_setting *decay = &pin_settings()->decay;
	uint64_t since = decay->is_off ? 0 : pin_excess(pin_now(), decay->nanoseconds);
	size_t cap = pin_use.idle_cap();

	while (is_any_due(since, cap) && (!needs_lull || begin_lull(0))) {
		free_oldest(since, cap);
		if (needs_lull)
			end_lull();
	}
}

void pool_trim(void)
{
	while (free_oldest(UINT64_MAX, 0))
		;
}

/* Forgets buffers below `limit`, up to one that is idle, and returns that one's address. */
static char *forget_some(const struct context *context, size_t limit)
{
	PIN_MUTEX_GUARD(&buffers_lock);
	for (const struct pin_span *last = NULL;;) {
		struct buffer *buffer = pin_list_entry(
			pin_ranges_next(&pool.buffers, NULL, limit, last), struct buffer, span);

		if (!buffer)
			return NULL;
		char *base = buffer->base;
		bool is_idle = buffer->state == IDLE;

		if (context ? buffer->context != context : buffer->state != LENT) {
			last = &buffer->span;
			continue;
		}
		remove_record(buffer);
		if (is_idle)
			return base;
	}
}

/* Nobody has a claim on them, as that needs the context.  What is in use ends with it. */
void pool_leave(struct context *context, bool is_still_there)
{
	for (char *base = forget_some(context, SIZE_MAX); base;
	     base = forget_some(context, (uintptr_t)base))
		if (is_still_there)
			give_back(context->handle, base);
}

void pool_close(void)
{
	forget_some(NULL, SIZE_MAX);
}

/* A child has none of the driver's memory.  Unchecked: it has no other thread. */
static void forget_all(void) PIN_UNCHECKED
{
	buffers_lock = (struct pin_mutex)PIN_MUTEX_INITIALIZER;
	pool = (struct pool){ 0 };
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}
