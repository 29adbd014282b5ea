/* observer.c - a random program that prints all that it can see of itself, except addresses.
 *
 * Usage: observer SEED STEPS [CALL ERROR].  With the last two, that system call fails with that
 * error, for the program too.  What it prints must not depend on whose malloc it has. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MADV_COLD
#define MADV_COLD 20
#define MADV_PAGEOUT 21
#endif

enum { SLOTS = 24, MAPPED_FROM = 128 << 10, MOST_LOCKED = 6 << 20, MOST_DESCRIPTORS = 128 };

static struct block {
	unsigned char *base;
	size_t size;
	bool has_own_pages; /* glibc has mapped it by itself, and it begins with a page */
	bool is_altered;
	bool is_protected;
	size_t locked; /* at most */
} blocks[SLOTS];

static size_t page;
static size_t locked;
static int probe[2];
static bool is_confined;
static int depth;

static size_t below(size_t bound)
{
	return (size_t)lrand48() % bound;
}

static void report(const char *what, int result)
{
	printf("%s: %d\n", what, result < 0 ? -errno : result);
}

/* By the kernel, which gives an error where the program would get a signal. */
static int peek(unsigned char *address, bool *is_writable)
{
	unsigned char byte;

	*is_writable = false;
	if (write(probe[1], address, 1) != 1)
		return -1;
	byte = *address;
	*is_writable = read(probe[0], address, 1) == 1;
	if (!*is_writable)
		(void)!read(probe[0], &(char){ 0 }, 1);
	return byte;
}

static uint32_t look_at(const struct block *block)
{
	uint32_t hash = 0;

	for (size_t offset = 0; offset < block->size; offset += page) {
		bool is_writable = true;
		int byte = is_confined ? block->base[offset]
				       : peek(block->base + offset, &is_writable);

		hash = hash * 31 + (uint32_t)(2 * byte + is_writable);
	}
	return hash;
}

static size_t any_size(void)
{
	size_t order = (size_t)16 << below(19);

	return order + below(order);
}

static void release(struct block *block)
{
	if (block->base)
		printf("free: %x\n", look_at(block));
	free(block->base);
	locked -= block->locked;
	*block = (struct block){ 0 };
}

static void replace(struct block *block)
{
	size_t kind = below(4);

	release(block);
	block->size = kind < 2 ? any_size() : MAPPED_FROM * (1 + below(24));
	block->has_own_pages = kind >= 2;
	block->base = kind == 0   ? malloc(block->size)
		      : kind == 1 ? calloc(1, block->size)
				  : valloc(block->size);
	if (kind != 1)
		memset(block->base, (int)below(256), block->size);
	printf("allocate %zu: %x\n", block->size, look_at(block));
}

/* glibc may or may not carry a block's advice along. */
static void resize(struct block *block)
{
	size_t size = any_size();

	if (block->is_altered)
		return;
	block->base = realloc(block->base, size);
	if (size > block->size)
		memset(block->base + block->size, (int)below(256), size - block->size);
	*block = (struct block){ .base = block->base, .size = size };
	printf("realloc %zu: %x\n", size, look_at(block));
}

static void change_pages(struct block *block)
{
	static const int advices[] = { MADV_DONTNEED,
				       MADV_DONTNEED,
				       MADV_DONTFORK,
				       MADV_DOFORK,
				       MADV_WIPEONFORK,
				       MADV_KEEPONFORK,
				       MADV_DONTDUMP,
				       MADV_RANDOM,
				       MADV_COLD,
				       MADV_PAGEOUT,
				       MADV_REMOVE,
				       MADV_WILLNEED,
				       -1 };
	static const int protections[] = { PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE };

	if (!block->has_own_pages || is_confined)
		return;
	size_t first = below(block->size / page) * page;
	size_t size = (1 + below((block->size - first) / page)) * page;
	size_t kind = below(8);

	block->is_altered = true;
	if (kind < 4) {
		int advice = advices[below(sizeof(advices) / sizeof(*advices))];

		printf("advice %d, ", advice);
		report("madvise", madvise(block->base + first, size, advice));
	} else if (kind == 4) {
		block->is_protected = true;
		report("mprotect", mprotect(block->base + first, size, protections[below(3)]));
	} else if (kind == 5) {
		report("munlock", munlock(block->base + first, size));
	} else if (!block->is_protected && locked + size <= MOST_LOCKED) {
		locked += size;
		block->locked += size;
		report("mlock", mlock(block->base + first, size));
	}
	printf("then: %x\n", look_at(block));
}

static void lock_other_memory(void)
{
	size_t size = below(MOST_LOCKED - locked + 1);
	void *pages = is_confined ? MAP_FAILED
				  : mmap(NULL, size, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return;
	report("mlock of a mapping", mlock(pages, size));
	munmap(pages, size);
}

static void list_descriptors(void)
{
	struct stat file;

	for (int fd = STDERR_FILENO; fd < MOST_DESCRIPTORS && !is_confined; fd++)
		if (fstat(fd, &file) == 0)
			printf("%d has %ld, ", fd,
			       fcntl(fd, F_GET_SEALS) < 0 ? -1 : (long)file.st_size);
	puts("and no other");
}

static void change_descriptors(void)
{
	static const int numbers[] = { STDERR_FILENO, 3, 4, 10, 100 };
	int number = numbers[below(sizeof(numbers) / sizeof(*numbers))];

	if (is_confined)
		return;
	report("close", close(number));
	int fd = memfd_create("data", 0);

	report("open", fd);
	if (fd != number) {
		report("dup2", dup2(fd, number));
		close(fd);
	}
	report("write", (int)write(number, "data", 4));
	list_descriptors();
}

static void take_steps(size_t count);

static void *run_thread(void *count)
{
	take_steps(*(size_t *)count);
	return NULL;
}

static void in_thread(void)
{
	pthread_t thread;
	size_t count = below(8);

	if (pthread_create(&thread, NULL, run_thread, &count) == 0)
		pthread_join(thread, NULL);
}

/* The child may lack an altered block's pages, so it only looks at those. */
static void in_child(void)
{
	int status = -1;

	fflush(stdout);
	pid_t child = fork();

	if (child == 0) {
		locked = 0;
		for (struct block *block = blocks; block < blocks + SLOTS; block++) {
			printf("inherited: %x\n", look_at(block));
			if (block->is_altered)
				*block = (struct block){ 0 };
		}
		take_steps(below(20));
		exit(0);
	}
	if (child > 0)
		waitpid(child, &status, 0);
	report("child", status);
}

static void take_steps(size_t count)
{
	depth++;
	while (count-- > 0) {
		struct block *block = &blocks[below(SLOTS)];
		size_t kind = below(depth < 3 ? 40 : 37);

		if (kind < 12)
			replace(block);
		else if (kind < 17)
			resize(block);
		else if (kind < 32)
			change_pages(block);
		else if (kind < 34)
			release(block);
		else if (kind == 34)
			lock_other_memory();
		else if (kind == 35)
			change_descriptors();
		else if (kind == 36)
			malloc_trim(0);
		else if (kind < 39)
			in_thread();
		else
			in_child();
	}
	depth--;
}

static bool refuse(uint32_t call, uint32_t error)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = sizeof(code) / sizeof(*code), .filter = code };

	return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
	       prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program, 0L, 0L) == 0;
}

int main(int argc, char **argv)
{
	int ends[2];

	if (argc < 3 || pipe(ends) != 0)
		return 2;
	for (int i = 0; i < 2; i++) {
		probe[i] = fcntl(ends[i], F_DUPFD, MOST_DESCRIPTORS);
		close(ends[i]);
	}
	/* Or glibc would raise its threshold, and keep blocks that it now unmaps. */
	mallopt(M_MMAP_THRESHOLD, MAPPED_FROM);
	mallopt(M_TOP_PAD, 0);
	page = (size_t)sysconf(_SC_PAGESIZE);
	srand48(strtol(argv[1], NULL, 10));
	is_confined = argc > 4;
	if (is_confined &&
	    !refuse((uint32_t)strtoul(argv[3], NULL, 10), (uint32_t)strtoul(argv[4], NULL, 10)))
		return 77;
	if (!is_confined) { /* the limit counts all the address space */
		puts("a small program can lock itself");
		report("mlockall", mlockall(MCL_CURRENT));
		report("munlockall", munlockall());
	}
	take_steps(strtoul(argv[2], NULL, 10));
	list_descriptors();
	return 0;
}
