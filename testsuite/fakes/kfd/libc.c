/* libc.c - the functions of libc through which ROCr reaches the kernel's driver.
 *
 * Each has a C name of its own, as the headers redirect some and define others inline. */
#include "driver.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSE(type, name, parameters)                 \
	static _Atomic(void *) next_##name;               \
	EXPORT type our_##name parameters __asm__(#name); \
	type our_##name parameters

#define NEXT(name) ((__typeof__(our_##name) *)find_next(&next_##name, #name))

/* ROCr reads one folder at a time, or one within another.  A real stream lends its address. */
static __thread struct listing {
	DIR *stream;
	const char *prefix;
	int count;
	int position;
	struct dirent entry;
} listings[4];

static void *find_next(_Atomic(void *) *slot, const char *name)
{
	if (!*slot)
		*slot = dlsym(RTLD_NEXT, name);
	return *slot;
}

static int give(int error)
{
	if (error)
		errno = error;
	return error ? -1 : 0;
}

static bool is_device(const char *path)
{
	return strcmp(path, "/dev/kfd") == 0 || strncmp(path, "/dev/dri/", 9) == 0 ||
	       strncmp(path, "/dev/accel/", 11) == 0;
}

static bool device_exists(const char *path)
{
	return !settings()->is_absent &&
	       (strcmp(path, "/dev/kfd") == 0 || strncmp(path, "/dev/dri/renderD", 16) == 0);
}

static int open_device(const char *path)
{
	forbid_in_child("opening a device");
	if (!device_exists(path))
		return give(ENOENT);
	int error = strcmp(path, "/dev/kfd") == 0 ? enter_call(KFD_OPEN) : 0;

	return error ? give(error) : open_driver_file();
}

static mode_t mode_argument(int flags, va_list arguments)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t)
								     : 0;
}

INTERPOSE(int, open, (const char *path, int flags, ...))
{
	va_list arguments;

	va_start(arguments, flags);
	mode_t mode = mode_argument(flags, arguments);

	va_end(arguments);
	return is_device(path) ? open_device(path) : NEXT(open)(path, flags, mode);
}

INTERPOSE(int, access, (const char *path, int mode))
{
	return is_device(path) ? give(device_exists(path) ? 0 : ENOENT) : NEXT(access)(path, mode);
}

INTERPOSE(FILE *, fopen, (const char *path, const char *mode))
{
	if (!is_our_path(path))
		return NEXT(fopen)(path, mode);
	FILE *stream = fmemopen(NULL, BUFSIZ, "w+");

	if (stream && !print_file(path, stream)) {
		fclose(stream);
		errno = ENOENT;
		return NULL;
	}
	if (stream)
		rewind(stream);
	return stream;
}

static struct listing *listing_of(const DIR *stream)
{
	for (size_t i = 0; i < sizeof(listings) / sizeof(listings[0]); i++)
		if (listings[i].stream == stream)
			return &listings[i];
	return NULL;
}

INTERPOSE(DIR *, opendir, (const char *path))
{
	if (!is_our_path(path))
		return NEXT(opendir)(path);
	struct listing *listing = listing_of(NULL);
	const char *prefix;
	int count = count_entries(path, &prefix);

	if (count < 0 || !listing) {
		errno = listing ? ENOENT : EMFILE;
		return NULL;
	}
	*listing =
		(struct listing){ .stream = NEXT(opendir)("/"), .prefix = prefix, .count = count };
	return listing->stream;
}

INTERPOSE(struct dirent *, readdir, (DIR * stream))
{
	struct listing *listing = listing_of(stream);

	if (!listing)
		return NEXT(readdir)(stream);
	if (listing->position == listing->count)
		return NULL;
	listing->entry =
		(struct dirent){ .d_ino = 1, .d_reclen = sizeof(listing->entry), .d_type = DT_DIR };
	snprintf(listing->entry.d_name, sizeof(listing->entry.d_name), "%s%d", listing->prefix,
		 listing->position++);
	return &listing->entry;
}

INTERPOSE(int, closedir, (DIR * stream))
{
	struct listing *listing = listing_of(stream);

	if (listing)
		listing->stream = NULL;
	return NEXT(closedir)(stream);
}

INTERPOSE(int, ioctl, (int file, unsigned long request, ...))
{
	va_list arguments;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);

	va_end(arguments);
	if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !is_driver_file(file))
		return NEXT(ioctl)(file, request, argument);
	forbid_in_child("an ioctl");
	return give(handle_ioctl(request, argument));
}

/* dlsym() may allocate, and this may be called from inside malloc, even before constructors. */
INTERPOSE(int, munmap, (void *address, size_t size))
{
	if (is_open_here())
		before_munmap((uintptr_t)address, size);
	return next_munmap ? NEXT(munmap)(address, size) : (int)syscall(SYS_munmap, address, size);
}

/* A malloc replacement may call all three while it holds its locks. */
__attribute__((constructor)) static void find_early(void)
{
	(void)NEXT(munmap);
	(void)NEXT(open);
	(void)NEXT(access);
}

/* On the 64-bit systems that ROCr runs on, these are the same functions. */
EXPORT __typeof__(our_open) our_open64 __asm__("open64") __attribute__((alias("open")));
EXPORT __typeof__(our_fopen) our_fopen64 __asm__("fopen64") __attribute__((alias("fopen")));
EXPORT __typeof__(our_readdir) our_readdir64 __asm__("readdir64") __attribute__((alias("readdir")));
