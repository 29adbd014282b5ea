/* demo.c - allocate pinned memory, name what pinned it, and ask the kernel whether that is true. */
#include <pinalloc.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KIB = 1024, BLOCK_SIZE = 1024 * KIB };

static FILE *open_or_exit(const char *path)
{
	FILE *file = fopen(path, "r");

	if (!file) {
		perror(path);
		exit(EXIT_FAILURE);
	}
	return file;
}

static bool starts_with(const char *line, const char *word)
{
	return strncmp(line, word, strlen(word)) == 0;
}

/* Gives -1 if the kernel keeps no such count. */
static long locked_kib(void)
{
	FILE *status = open_or_exit("/proc/self/status");
	char line[256];
	long kib = -1;

	while (fgets(line, sizeof(line), status))
		if (starts_with(line, "VmLck:"))
			kib = strtol(line + strlen("VmLck:"), NULL, 10);
	fclose(status);
	return kib;
}

/* Returns how much of that mapping is both locked and in RAM. */
static long print_mapping_of(const void *address)
{
	FILE *smaps = open_or_exit("/proc/self/smaps");
	bool inside = false;
	char line[512];
	long kib = 0;

	while (fgets(line, sizeof(line), smaps)) {
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16);
		bool is_heading = *rest == '-';

		if (is_heading)
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address < strtoull(rest + 1, NULL, 16);
		if (inside && starts_with(line, "Locked:"))
			kib = strtol(line + strlen("Locked:"), NULL, 10);
		if (inside &&
		    (is_heading || starts_with(line, "Locked:") || starts_with(line, "VmFlags:")))
			printf("    %s", line);
	}
	fclose(smaps);
	return kib;
}

/* Nothing has touched the block, so ordinary memory would have no page in RAM yet. */
static bool print_residency(char *block)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t pages = 0;
	size_t resident = 0;

	for (char *at = block - (uintptr_t)block % page; at < block + BLOCK_SIZE; at += page) {
		unsigned char flags = 0;

		pages++;
		resident += mincore(at, page, &flags) == 0 && (flags & 1);
	}
	printf("  mincore: %zu of its %zu pages are in RAM, before we have touched any\n", resident,
	       pages);
	return resident == pages;
}

static void print_what_pinned(const pin_info_t *info)
{
	if (info->method == PIN_METHOD_MLOCK)
		puts("Pinned by: the kernel, through mlock (no GPU driver is in use)");
	else if (info->method == PIN_METHOD_NONE)
		puts("Pinned by: nothing");
	else
		printf("Pinned by: the %s driver, which %s\n",
		       info->provider ? info->provider : info->plugins[0],
		       info->method == PIN_METHOD_DRIVER ? "allocated it" : "registered our pages");
	for (int i = 0; i < info->plugin_count; i++)
		printf("Known to the devices of: %s\n", info->plugins[i]);
}

int main(void)
{
	pin_info_t info = { .struct_size = sizeof(info) };
	long before = locked_kib();
	char *block = pin_alloc(BLOCK_SIZE, NULL);

	if (!block || pin_query(block, &info) != 0) {
		fprintf(stderr, "demo: %s\n", pin_last_error());
		return EXIT_FAILURE;
	}
	printf("pin_alloc gave %d KiB at %p (pinalloc %s)\n", BLOCK_SIZE / KIB, (void *)block,
	       pin_version());
	print_what_pinned(&info);

	long after = locked_kib();
	/* gVisor has no VmLck, and its mincore calls every page resident. */
	bool is_sandbox = after < 0;
	bool locked = true;

	puts("\nWhat the kernel says:");
	if (!is_sandbox) {
		printf("  VmLck in /proc/self/status: %ld kB before, %ld kB after\n", before,
		       after);
		locked = print_residency(block) && after - before >= BLOCK_SIZE / KIB;
	}
	puts("  its mapping in /proc/self/smaps, where the flag \"lo\" means locked:");
	locked &= print_mapping_of(block) >= BLOCK_SIZE / KIB;
	pin_free(block);

	if (locked && is_sandbox) {
		puts("\nThe kernel shows the block as locked, but it has no VmLck, as under "
		     "gVisor.\n"
		     "gVisor does not pass a lock on to its host, which may still swap the block.");
	} else if (locked) {
		puts("\nThe kernel confirms it: the block is locked in RAM.");
	} else if (info.method == PIN_METHOD_DRIVER || info.method == PIN_METHOD_REGISTER) {
		puts("\nA GPU driver pins pages without mlock, "
		     "so these figures cannot show its pin:\n"
		     "that rests on the driver's word.  "
		     "With PINALLOC_PLUGINS=none, mlock is used.");
	} else {
		puts("\nThe kernel does not show the block as locked.");
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
