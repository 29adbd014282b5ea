/* races.c - remember the accesses to each word that a later one could race with. */
#include "races.h"

#include "scheduler.h"

#include <stdlib.h>

enum { WORD = 8, PAGE = 4096, BUCKETS = 1 << 14 };

struct clock {
	uint32_t times[MOST_THREADS];
};

struct access {
	struct access *next;
	const void *place;
	uint32_t time;
	uint8_t thread;
	uint8_t bytes; /* a bit for each of the word's */
	uint8_t kind;
};

struct release {
	struct release *next;
	uintptr_t address;
	struct clock clock;
};

struct page {
	struct page *next;
	uintptr_t number;
	struct word {
		struct access *accesses;
		struct release *releases;
	} words[PAGE / WORD];
};

static struct clock clocks[MOST_THREADS] = { { { 1 } } };
static struct page *pages[BUCKETS];

static void *new_record(size_t size)
{
	void *record = calloc(1, size);

	if (!record)
		fail("the race detector is out of memory");
	return record;
}

static struct page **find_page(uintptr_t address)
{
	struct page **link = &pages[address / PAGE % BUCKETS];

	while (*link && (*link)->number != address / PAGE)
		link = &(*link)->next;
	return link;
}

static struct word *word_at(uintptr_t address)
{
	struct page **link = find_page(address);

	if (!*link) {
		*link = new_record(sizeof(**link));
		(*link)->number = address / PAGE;
	}
	return &(*link)->words[address % PAGE / WORD];
}

static bool comes_before_now(const struct access *access)
{
	return access->time <= clocks[current_thread()].times[access->thread];
}

static bool conflict(const struct access *one, const struct access *other)
{
	return one->bytes & other->bytes && (one->kind | other->kind) & ACCESS_WRITE &&
	       !(one->kind & other->kind & ACCESS_ATOMIC);
}

/* Whatever would race with the old access would race with the new one too. */
static bool supersedes(const struct access *new, const struct access *old)
{
	return !(old->bytes & ~new->bytes) && !(old->kind & ~new->kind &ACCESS_WRITE) &&
	       !(new->kind & ~old->kind &ACCESS_ATOMIC) && comes_before_now(old);
}

static void report(const struct access *old, const struct access *new)
{
	static const char *const kinds[] = { "read", "write", "atomic read", "atomic write" };

	print_place(kinds[old->kind], old->place);
	print_place(kinds[new->kind], new->place);
	fail("data race with thread %d", old->thread);
}

static void access_word(struct word *word, struct access new)
{
	struct access *spare = NULL;

	for (struct access **link = &word->accesses, *old; (old = *link);) {
		if (conflict(old, &new) && !comes_before_now(old))
			report(old, &new);
		if (supersedes(&new, old)) {
			*link = old->next;
			free(spare);
			spare = old;
		} else {
			link = &old->next;
		}
	}
	new.next = word->accesses;
	word->accesses = spare ?: new_record(sizeof(new));
	*word->accesses = new;
}

void races_access(const volatile void *address, size_t size, int kind, const void *place)
{
	int thread = current_thread();
	struct access access = { .place = place,
				 .time = clocks[thread].times[thread],
				 .thread = (uint8_t)thread,
				 .kind = (uint8_t)kind };

	for (uintptr_t next = (uintptr_t)address, end = next + size; next < end;) {
		size_t count = pin_min(end - next, WORD - next % WORD);

		access.bytes = (uint8_t)(((1U << count) - 1) << next % WORD);
		access_word(word_at(next), access);
		next += count;
	}
}

static struct release **find_release(const volatile void *address)
{
	struct release **link = &word_at((uintptr_t)address)->releases;

	while (*link && (*link)->address != (uintptr_t)address)
		link = &(*link)->next;
	return link;
}

static void merge(struct clock *into, const struct clock *from)
{
	for (int thread = 0; thread < MOST_THREADS; thread++)
		if (into->times[thread] < from->times[thread])
			into->times[thread] = from->times[thread];
}

void races_acquire(const volatile void *address)
{
	const struct release *release = *find_release(address);

	if (release)
		merge(&clocks[current_thread()], &release->clock);
}

/* What the thread does from now on is not covered by the copies of its clock. */
static void tick(void)
{
	clocks[current_thread()].times[current_thread()]++;
}

void races_release(const volatile void *address, bool keeps_earlier)
{
	struct release **link = find_release(address);

	if (!*link) {
		*link = new_record(sizeof(**link));
		(*link)->address = (uintptr_t)address;
	}
	if (keeps_earlier)
		merge(&(*link)->clock, &clocks[current_thread()]);
	else
		(*link)->clock = clocks[current_thread()];
	tick();
}

void races_drop_releases(const volatile void *address)
{
	struct release *release = *find_release(address);

	if (release)
		release->clock = (struct clock){ 0 };
}

void races_start_thread(int thread)
{
	clocks[thread] = clocks[current_thread()];
	clocks[thread].times[thread] = 1;
	tick();
}

/* A run is short, so the records are not worth freeing. */
void races_forget(const void *start, size_t size)
{
	for (size_t offset = 0; offset < size; offset += PAGE) {
		struct page **link = find_page((uintptr_t)start + offset);

		if (*link)
			*link = (*link)->next;
	}
}
