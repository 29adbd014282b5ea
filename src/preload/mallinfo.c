/* mallinfo.c - glibc's reports on the heap, with ours counted in as a second arena. */
#include "base/wait.h"
#include "malloc/malloc.h"
#include "preload/glibc.h"

#include <pinalloc.h>
#include <stdio.h>

struct arena {
	size_t system;
	size_t in_use;
};

static struct arena own_arena(void)
{
	struct pin_malloc_usage usage = pin_malloc_usage();

	return (struct arena){ usage.total, usage.live };
}

/* The older form has the same members, which wrap around. */
#define REPORT(type)                                                 \
	({                                                           \
		pin_mallinfo_t glibcs = pin_glibc_mallinfo();        \
		struct arena ours = own_arena();                     \
		(type){ glibcs.arena + ours.system,                  \
			glibcs.ordblks,                              \
			glibcs.smblks,                               \
			glibcs.hblks,                                \
			glibcs.hblkhd,                               \
			glibcs.usmblks,                              \
			glibcs.fsmblks,                              \
			glibcs.uordblks + ours.in_use,               \
			glibcs.fordblks + ours.system - ours.in_use, \
			glibcs.keepcost };                           \
	})

PIN_EXPORT struct mallinfo mallinfo(void)
{
	return REPORT(struct mallinfo);
}

#if __GLIBC_PREREQ(2, 33)
PIN_EXPORT struct mallinfo2 mallinfo2(void)
{
	return REPORT(struct mallinfo2);
}
#endif

static void print_arena(const char *title, size_t system, size_t in_use)
{
	fprintf(stderr, "%s:\nsystem bytes     = %10zu\nin use bytes     = %10zu\n", title, system,
		in_use);
}

PIN_EXPORT void malloc_stats(void)
{
	pin_mallinfo_t glibcs = pin_glibc_mallinfo();
	struct arena ours = own_arena();
	size_t mapped = glibcs.hblkhd;
	PIN_UNCANCELLABLE; /* as glibc's is */

	print_arena("Arena 0", glibcs.arena, glibcs.uordblks);
	print_arena("Arena 1", ours.system, ours.in_use);
	print_arena("Total (incl. mmap)", glibcs.arena + mapped + ours.system,
		    glibcs.uordblks + mapped + ours.in_use);
	fprintf(stderr, "max mmap regions = %10zu\nmax mmap bytes   = %10zu\n",
		(size_t)glibcs.hblks, mapped);
}

static void print_totals(FILE *file, struct arena arena)
{
	fprintf(file,
		"<total type=\"fast\" count=\"0\" size=\"0\"/>\n<total type=\"rest\" count=\"1\" "
		"size=\"%zu\"/>\n"
		"<system type=\"current\" size=\"%zu\"/>\n<system type=\"max\" size=\"%zu\"/>\n"
		"<aspace type=\"total\" size=\"%zu\"/>\n<aspace type=\"mprotect\" size=\"%zu\"/>\n",
		arena.system - arena.in_use, arena.system, arena.system, arena.system,
		arena.system);
}

PIN_EXPORT int malloc_info(int options, FILE *file)
{
	if (options != 0)
		return EINVAL;
	pin_mallinfo_t glibcs = pin_glibc_mallinfo();
	struct arena arenas[] = { { glibcs.arena, glibcs.uordblks }, own_arena() };

	fputs("<malloc version=\"1\">\n", file);
	for (size_t i = 0; i < PIN_COUNT_OF(arenas); i++) {
		fprintf(file, "<heap nr=\"%zu\">\n<sizes>\n</sizes>\n", i);
		print_totals(file, arenas[i]);
		fputs("</heap>\n", file);
	}
	fprintf(file, "<total type=\"mmap\" count=\"%zu\" size=\"%zu\"/>\n", (size_t)glibcs.hblks,
		(size_t)glibcs.hblkhd);
	print_totals(file, (struct arena){ arenas[0].system + arenas[1].system,
					   arenas[0].in_use + arenas[1].in_use });
	fputs("</malloc>\n", file);
	return 0;
}
