/* reach.c - tell whether LD_PRELOAD will reach a program. */
#include "tool/run/reach.h"

#include "tool/command.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's limits on "#!". */
#define MAX_SCRIPT_DEPTH 5
#define FIRST_LINE_BYTES 256

union file_start {
	Elf64_Ehdr elf;
	char text[FIRST_LINE_BYTES + 1];
};

/* 0 unless it is a file that we may execute. */
static mode_t executable_mode(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || access(path, X_OK) != 0)
		return 0;
	return status.st_mode;
}

/* The caller frees the result. */
static char *search_path(const char *program)
{
	const char *folders = getenv("PATH");

	if (strchr(program, '/'))
		return format_text("%s", program);
	for (const char *folder = folders ? folders : "/bin:/usr/bin";; folder++) {
		int length = (int)strcspn(folder, ":");
		char *path = format_text("%.*s%s%s", length, folder, length ? "/" : "", program);

		if (executable_mode(path) != 0)
			return path;
		free(path);
		folder += length;
		if (*folder == '\0')
			return NULL;
	}
}

static bool read_part(const char *path, off_t offset, void *part, size_t size)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);

	memset(part, 0, size);
	if (file < 0)
		return false;

	ssize_t length = pread(file, part, size, offset);

	close(file);
	return length > 0;
}

static bool names_a_loader(const char *path, const Elf64_Ehdr *elf)
{
	for (size_t i = 0; i < elf->e_phnum; i++) {
		Elf64_Phdr segment;

		read_part(path, (off_t)(elf->e_phoff + i * elf->e_phentsize), &segment,
			  sizeof(segment));
		if (segment.p_type == PT_INTERP)
			return true;
	}
	return false;
}

/* The loader names no loader, but preloads for the program that it is told to run. */
static bool is_the_loader(const char *path)
{
	struct stat program;
	struct stat ours;
	Dl_info loader;

	return dladdr((void *)getauxval(AT_BASE), &loader) && stat(loader.dli_fname, &ours) == 0 &&
	       stat(path, &program) == 0 && program.st_dev == ours.st_dev &&
	       program.st_ino == ours.st_ino;
}

static const char *format_obstacle(const char *path, const Elf64_Ehdr *elf, const char *library)
{
	Elf64_Ehdr ours;

	if (memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 ||
	    !read_part(library, 0, &ours, sizeof(ours)))
		return NULL;
	if (elf->e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] || elf->e_machine != ours.e_machine)
		return "is built for another architecture, so its memory will not be pinned";
	if (!names_a_loader(path, elf) && !is_the_loader(path))
		return "is statically linked, so LD_PRELOAD cannot reach it "
		       "and its memory will not be pinned";
	return NULL;
}

static const char *privilege_obstacle(const char *path, mode_t mode)
{
	if (mode & S_ISUID)
		return "is setuid; its memory will not be pinned when that changes the user";
	if ((mode & S_ISGID) && (mode & S_IXGRP))
		return "is setgid; its memory will not be pinned when that changes the group";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities, so the loader ignores LD_PRELOAD "
		       "and its memory will not be pinned";
	return NULL;
}

static void inspect(const char *path, const char *library, int depth)
{
	union file_start start = { .text = "" };
	mode_t mode = executable_mode(path);

	if (depth > MAX_SCRIPT_DEPTH || mode == 0)
		return;
	read_part(path, 0, &start, FIRST_LINE_BYTES);
	if (strncmp(start.text, "#!", 2) == 0) {
		char *interpreter = start.text + 2 + strspn(start.text + 2, " \t");

		interpreter[strcspn(interpreter, " \t\n")] = '\0';
		inspect(interpreter, library, depth + 1);
		return;
	}

	const char *obstacle = format_obstacle(path, &start.elf, library);

	if (!obstacle)
		obstacle = privilege_obstacle(path, mode);
	if (obstacle)
		complain("warning: %s %s", path, obstacle);
}

void warn_if_unreachable(const char *program, const char *library)
{
	char *path = search_path(program);

	if (path)
		inspect(path, library, 0);
	free(path);
}
