/* cgroup.c - match the group's name with the mounts of its hierarchy. */
#include "base/cgroup.h"

#include "base/file.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool lists_memory(char *comma_separated)
{
	for (const char *word; (word = strsep(&comma_separated, ","));)
		if (strcmp(word, "memory") == 0)
			return true;
	return false;
}

/* "id:controllers:name".  Returns the version; 1 wins, as it then has the controller. */
static int read_name(char name[PIN_CGROUP_PATH])
{
	int version = 0;

	pin_for_each_line(line, "/proc/self/cgroup") {
		char *rest = line.text;

		strsep(&rest, ":");
		char *controllers = strsep(&rest, ":");

		if (!rest || version == 1 || (*controllers && !lists_memory(controllers)))
			continue;
		version = *controllers ? 1 : 2;
		snprintf(name, PIN_CGROUP_PATH, "%s", strcmp(rest, "/") == 0 ? "" : rest);
	}
	return version;
}

/* mountinfo writes a space, a tab, a newline and a backslash as "\ooo". */
static char *take_field(char **line)
{
	char *field = strsep(line, " ");
	char *out = field;

	for (const char *in = field; in && (*out = *in++); out++) {
		if (*out == '\\' && strspn(in, "01234567") >= 3) {
			*out = (char)((in[0] & 3) << 6 | (in[1] & 7) << 3 | (in[2] & 7));
			in += 3;
		}
	}
	return field;
}

/* What is left of `path` below `folder`, or NULL if it does not lie there. */
static const char *below(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/')
		       ? path + length
		       : NULL;
}

static int take_steps_up(const char **path)
{
	int steps = 0;

	for (; below(*path, "/.."); steps++)
		*path += strlen("/..");
	return steps;
}

static bool append(struct pin_cgroup *group, size_t length, const char *separator, const char *text)
{
	size_t room = sizeof(group->folder) - length;

	return (size_t)snprintf(group->folder + length, room, "%s%s", separator, text) < room;
}

static PIN_NOINLINE bool has_this_process(struct pin_cgroup *group)
{
	size_t length = strlen(group->folder);
	bool is_listed = false;

	if (append(group, length, "/", "cgroup.procs"))
		pin_for_each_line(line, group->folder)
			is_listed |= strtol(line.text, NULL, 10) == getpid();
	group->folder[length] = '\0';
	return is_listed;
}

/* In a cgroup namespace, the names between an older mount and the namespace's root are hidden.  So
 * try each folder at that depth. */
static bool search(struct pin_cgroup *group, int depth, const char *rest)
{
	size_t length = strlen(group->folder);

	if (depth == 0)
		return append(group, length, "", rest) && has_this_process(group);
	struct dirent64 entry;
	int folder = pin_open(group->folder, O_RDONLY | O_DIRECTORY);
	bool is_found = false;

	while (folder >= 0 && !is_found &&
	       syscall(SYS_getdents64, folder, &entry, sizeof(entry)) > 0) {
		is_found = entry.d_type == DT_DIR && entry.d_name[strspn(entry.d_name, ".")] &&
			   append(group, length, "/", entry.d_name) &&
			   search(group, depth - 1, rest);
		if (lseek(folder, entry.d_off, SEEK_SET) < 0)
			break;
	}
	if (folder >= 0)
		pin_close(folder);
	return is_found;
}

/* "id parent device root mount-point ... - type source options" */
static bool take_mount(struct pin_cgroup *group, char *line, const char *name)
{
	if (!strstr(line, group->version == 1 ? " - cgroup " : " - cgroup2 ") ||
	    (group->version == 1 && !lists_memory(strrchr(line, ' ') + 1)))
		return false;
	for (int skipped = 0; skipped < 3; skipped++)
		take_field(&line);
	const char *root = take_field(&line);
	const char *mount_point = take_field(&line);

	if (!root || !mount_point || !append(group, 0, "", mount_point))
		return false;
	group->mount_length = strlen(mount_point);
	int hidden = take_steps_up(&root) - take_steps_up(&name);

	if (hidden > 0)
		return !*root && search(group, hidden, name);
	name = hidden == 0 ? below(name, strcmp(root, "/") == 0 ? "" : root) : NULL;
	return name && append(group, group->mount_length, "", name);
}

void pin_find_cgroup(struct pin_cgroup *group)
{
	char name[PIN_CGROUP_PATH];

	group->version = read_name(name);
	if (group->version == 0)
		return;
	pin_for_each_line(line, "/proc/self/mountinfo")
		if (take_mount(group, line.text, name))
			return;
	group->version = 0;
}
