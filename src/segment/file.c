/* file.c - open, make or lengthen a segment's file, and map it.
 *
 * Other processes may be doing the same, and may die at any moment.  So each change to the
 * file is one that can only add to it, and needs no lock. */
#include "base/file.h"
#include "base/pagesize.h"
#include "base/text.h"
#include "heap/extent.h"
#include "segment/segment.h"

#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A tmpfs with less free space than this may well be full before a thread has brought in the
 * segment's pages, and to bring them in at once takes little time. */
#define SMALL_TMPFS PIN_GIB

struct file {
	const char *path;
	int fd; /* -1 while it does not exist */
	size_t length;
	size_t allocated; /* of the part that the segment has */
	size_t space;     /* free in its file system */
};

/* O_NONBLOCK, or a FIFO would wait for a writer. */
static int open_as(const struct pin_segment *segment, const char *path, int flags)
{
	flags |= (segment->is_read_only ? O_RDONLY : O_RDWR) | O_NONBLOCK | O_NOCTTY;
	return pin_open_with_mode(path, flags, S_IRUSR | S_IWUSR);
}

static bool fail_with_errno(const char *action, struct pin_error *error)
{
	int code = errno;

	return pin_fail(error, code, "%s: %s", action, pin_strerror(code));
}

static bool note_file_system(struct pin_segment *segment, struct file *file, int fd,
			     struct pin_error *error)
{
	struct pin_placement *placement = &segment->placement;
	struct statfs system;

	if (fstatfs(fd, &system) != 0)
		return fail_with_errno("fstatfs", error);
	uint32_t type = (uint32_t)system.f_type;
	size_t block = (size_t)system.f_bsize;

	if (placement->huge == PIN_HUGE_HUGETLB &&
	    (type != HUGETLBFS_MAGIC || block != (placement->hugetlb_page_size ?: block)))
		return pin_fail(
			error, EINVAL,
			"trait huge_pages: it is not on a hugetlbfs with pages of that size");
	if (type == HUGETLBFS_MAGIC) {
		placement->huge = PIN_HUGE_HUGETLB;
		placement->hugetlb_page_size = block;
	}
	segment->backing = type == HUGETLBFS_MAGIC || type == TMPFS_MAGIC || type == RAMFS_MAGIC
				   ? PIN_MEMORY_FILE
				   : PIN_DISK_FILE;
	file->space = system.f_blocks ? system.f_bavail * block : SIZE_MAX;
	return true;
}

static bool look_at_folder(struct pin_segment *segment, struct file *file, struct pin_error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", file->path);
	int folder = pin_open(dirname(path), O_PATH | O_DIRECTORY);

	if (folder < 0)
		return fail_with_errno("its folder", error);
	bool is_noted = note_file_system(segment, file, folder, error);

	pin_close(folder);
	return is_noted;
}

static bool look_at_file(struct pin_segment *segment, struct file *file, struct pin_error *error)
{
	enum { STAT_BLOCK = 512 };
	struct stat status;

	if (!note_file_system(segment, file, file->fd, error))
		return false;
	if (fstat(file->fd, &status) != 0)
		return fail_with_errno("fstat", error);
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode)
			       ? pin_fail(error, EISDIR, "open: %s", pin_strerror(EISDIR))
			       : pin_fail(error, EINVAL, "it is not a regular file");
	file->length = (size_t)status.st_size;
	file->allocated = (size_t)status.st_blocks * STAT_BLOCK;
	segment->size = segment->size ?: file->length;
	if (segment->size == 0)
		return pin_fail(error, EINVAL, "the file is empty, and no size is given");
	if (segment->size >= PIN_LARGEST)
		return pin_fail(error, ENOMEM, "the file's size overflows the address space");
	return !segment->is_read_only || file->length >= segment->size ||
	       pin_fail(error, EINVAL,
			"it is to be read only, and has %zu bytes of the %zu asked for",
			file->length, segment->size);
}

/* A sparse file may have all its data past the segment's end. */
static size_t data_before(int fd, size_t end)
{
	size_t bytes = 0;

	for (off_t start, hole = 0; (start = lseek(fd, hole, SEEK_DATA)) >= 0 &&
				    (size_t)start < end &&
				    (hole = lseek(fd, start, SEEK_HOLE)) > start;)
		bytes += pin_min((size_t)hole, end) - (size_t)start;
	return bytes;
}

static bool look(struct pin_segment *segment, struct file *file, struct pin_error *error)
{
	if (file->fd < 0)
		file->fd = open_as(segment, file->path, 0);
	if (file->fd < 0 && (errno != ENOENT || segment->is_read_only || segment->size == 0))
		return fail_with_errno("open", error);
	if (!(file->fd < 0 ? look_at_folder : look_at_file)(segment, file, error))
		return false;
	bool is_hugetlb = segment->placement.huge == PIN_HUGE_HUGETLB;

	segment->mapped =
		pin_round_up(segment->size, is_hugetlb ? pin_placement_unit(&segment->placement)
						       : pin_page_size());
	if (file->length > segment->mapped && file->allocated < file->length)
		file->allocated = data_before(file->fd, segment->mapped);
	return true;
}

/* The space that the file has yet to take.  hugetlbfs does not show the pages that another process
 * has reserved for a file, so there mmap must tell. */
static size_t missing_from(const struct pin_segment *segment, const struct file *file)
{
	if (segment->placement.huge == PIN_HUGE_HUGETLB && file->fd >= 0)
		return 0;
	return segment->backing == PIN_DISK_FILE && segment->is_read_only
		       ? 0
		       : pin_excess(segment->mapped, file->allocated);
}

static bool fits(const struct pin_segment *segment, const struct file *file,
		 struct pin_error *error)
{
	size_t missing = missing_from(segment, file);
	struct rlimit limit;

	if (missing > file->space)
		return pin_fail(
			error, ENOSPC, "it needs %s more, and its file system has only %s free%s",
			PIN_SIZE(missing), PIN_SIZE(file->space),
			segment->backing == PIN_MEMORY_FILE ? "; mount it with a larger size (for "
							      "/dev/shm in Docker, --shm-size)"
							    : "");
	if (segment->placement.huge == PIN_HUGE_HUGETLB &&
	    missing > pin_hugetlb_available(segment->placement.hugetlb_page_size))
		return pin_fail(error, ENOMEM,
				"there are not %s of free hugetlb pages; see vm.nr_hugepages",
				PIN_SIZE(missing));
	/* Past that limit the kernel would send SIGXFSZ. */
	if (segment->size > file->length && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
	    segment->size > limit.rlim_cur)
		return pin_fail(error, EFBIG, "a file may have only %s; see `ulimit -f`",
				PIN_SIZE(limit.rlim_cur));
	/* No address is given, so this maps anywhere, and unmaps again. */
	if (file->fd < 0 && pin_sys_occupy(NULL, segment->mapped, PROT_NONE) == ENOMEM)
		return pin_fail(error, ENOMEM, "cannot map %s; see `ulimit -v`",
				PIN_SIZE(segment->mapped));
	return pin_segment_fits(segment, missing, error);
}

/* The room that we lack may have gone to this very file, since we looked at it.  So a refusal
 * stands only if the file has gained nothing meanwhile. */
static bool check(struct pin_segment *segment, struct file *file, struct pin_error *error)
{
	for (size_t refused = SIZE_MAX;
	     look(segment, file, error) && missing_from(segment, file) < refused;) {
		if (fits(segment, file, error))
			return true;
		refused = missing_from(segment, file);
	}
	return false;
}

/* For a file system that has no fallocate.  posix_fallocate would write zeroes, over what another
 * process may have just written. */
static int lengthen_in_turn(int fd, size_t size)
{
	struct stat status;

	while (flock(fd, LOCK_EX) != 0 && errno == EINTR)
		continue;
	int result = fstat(fd, &status)
			     ?: (size_t)status.st_size >= size ? 0
							       : ftruncate(fd, (off_t)size);
	PIN_KEEP_ERRNO;

	flock(fd, LOCK_UN);
	return result;
}

/* ftruncate could cut off what another process has just added.  In memory, only the last page is
 * allocated here, as the others need room first; on hugetlbfs, mmap lengthens the file. */
static bool lengthen(const struct pin_segment *segment, const struct file *file,
		     struct pin_error *error)
{
	bool is_on_disk = segment->backing == PIN_DISK_FILE;
	size_t start = is_on_disk ? 0 : segment->size - 1;

	if (segment->is_read_only || segment->placement.huge == PIN_HUGE_HUGETLB ||
	    (file->length >= segment->size && (!is_on_disk || missing_from(segment, file) == 0)))
		return true;
	int result;

	do
		result = fallocate(file->fd, 0, (off_t)start, (off_t)(segment->size - start));
	while (result != 0 && errno == EINTR);
	if (result != 0 && errno == EOPNOTSUPP)
		result = lengthen_in_turn(file->fd, segment->size);
	return result == 0 || fail_with_errno("cannot lengthen it", error);
}

static bool map(struct pin_segment *segment, struct file *file, struct pin_error *error)
{
	if (file->fd < 0 && (file->fd = open_as(segment, file->path, O_CREAT)) < 0)
		return fail_with_errno("cannot create it", error);
	char *base;
	int code = pin_sys_map_file(&base, segment->mapped,
				    segment->is_read_only ? PROT_READ : PROT_READ | PROT_WRITE,
				    file->fd);

	if (code != 0)
		return pin_fail(error, code, "cannot map %s: %s%s", PIN_SIZE(segment->mapped),
				pin_strerror(code),
				segment->placement.huge == PIN_HUGE_HUGETLB
					? "; see vm.nr_hugepages and the size of the mount"
					: "");
	segment->base = base;
	segment->may_lack_pages = segment->backing == PIN_MEMORY_FILE &&
				  missing_from(segment, file) > 0 && file->space < SMALL_TMPFS;
	if (segment->placement.omits_fork &&
	    (code = pin_sys_advise(base, segment->mapped, MADV_DONTFORK)) != 0)
		return pin_fail(error, code, "trait fork: madvise: %s", pin_strerror(code));
	return (segment->backing != PIN_DISK_FILE || pin_segment_file_fits(segment, error)) &&
	       pin_segment_place(segment, error) && lengthen(segment, file, error);
}

bool pin_segment_map_file(struct pin_segment *segment, const char *path, struct pin_error *error)
{
	struct file file = { .path = path, .fd = -1 };

	if (!*path)
		return pin_fail(error, ENOENT, "the path is empty");
	bool is_mapped = check(segment, &file, error) && map(segment, &file, error);

	if (file.fd >= 0)
		pin_close(file.fd);
	return is_mapped;
}
