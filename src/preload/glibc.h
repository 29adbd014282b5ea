/* glibc.h - glibc's own heap, which has what we do not take. */
#ifndef PIN_GLIBC_H
#define PIN_GLIBC_H

#include <malloc.h>
#include <stdbool.h>
#include <sys/types.h>

#if __GLIBC_PREREQ(2, 33)
typedef struct mallinfo2 pin_mallinfo_t;
#define PIN_MALLINFO_NAME "mallinfo2"
#else
typedef struct mallinfo pin_mallinfo_t;
#define PIN_MALLINFO_NAME "mallinfo"
#endif

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

/* Must precede any thread.  It also has libc's own symbols for the malloc family lead to ours. */
void pin_glibc_set_up(void);

/* Why they do not, or 0. */
int pin_glibc_redirection_error(void);

size_t pin_glibc_usable_size(void *block);
int pin_glibc_trim(size_t pad);
int pin_glibc_madvise(void *start, size_t size, int advice);
void *pin_glibc_mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset);
void *pin_glibc_shmat(int id, const void *start, int flags);
pin_mallinfo_t pin_glibc_mallinfo(void);
pid_t pin_glibc_fork(void);
int pin_glibc_register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			      void *library);
int pin_glibc_start_main(void *entry, int argc, char **argv, void *init, void *fini,
			 void *loader_fini, void *stack_end);

/* Whether aligned_alloc refuses an alignment that is not a power of two. */
bool pin_glibc_checks_alignment(void);

#endif
