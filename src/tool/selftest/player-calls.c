/* player-calls.c - how the program finds functions, calls them and reports. */
#include "tool/selftest/player.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t pick(struct lane *lane, size_t count)
{
	return (size_t)rand_r(&lane->seed) % count;
}

static uint64_t mix(uint64_t digest, const char *memory, size_t size)
{
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t word = 0;

		if (likely(size - done >= sizeof(word)))
			memcpy(&word, memory + done, sizeof(word));
		else
			memcpy(&word, memory + done, size - done);
		digest = ((digest << 5 | digest >> 59) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	}
	return digest;
}

void observe(struct lane *lane, const char *format, ...)
{
	char line[200];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	lane->digest = mix(lane->digest, line, strlen(line));
	if (!lane->is_quiet)
		printf("%s%s%s\n", lane->heading ?: "", lane->heading ? ": " : "", line);
}

void observe_memory(struct lane *lane, const char *what, const void *memory, size_t size)
{
	observe(lane, "%s: %016llx", what, (unsigned long long)mix(0, memory, size));
}

void scribble(struct lane *lane, char *memory, size_t size)
{
	for (size_t done = 0; done < size; done += 4000)
		memset(memory + done, (int)pick(lane, 256), pin_min(size - done, 4000));
}

/* cuGetProcAddress takes a bare name, so it serves only where a version means one function. */
any_function *find_function(struct lane *lane, const char *name)
{
	static const char *const stable[] = { "cuMemcpyAsync", "cuMemcpyHtoDAsync",
					      "cuMemcpyDtoHAsync" };
	enum { CUDA_11_3 = 11030, PER_THREAD = 2 };
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
	size_t way = pick(lane, 4);

	for (size_t i = 0; i < PIN_COUNT_OF(stable) && way < 2; i++) {
		any_function *look_up =
			dlsym(driver, way ? "cuGetProcAddress" : "cuGetProcAddress_v2");
		any_function *found = NULL;

		if (look_up && strlen(stable[i]) == strcspn(name, "_") &&
		    strncmp(name, stable[i], strlen(stable[i])) == 0)
			look_up(AT(stable[i]), AT(&found), CUDA_11_3,
				strstr(name, "_ptsz") ? PER_THREAD : 0, 0, 0, 0, 0, 0);
		if (found)
			return found;
	}
	return dlsym(way % 2 ? RTLD_DEFAULT : driver, name);
}

CUresult call_with(struct lane *lane, const char *name, const uintptr_t words[9])
{
	any_function *function = find_function(lane, name);
	CUresult result = function ? function(words[0], words[1], words[2], words[3], words[4],
					      words[5], words[6], words[7], words[8])
				   : CUDA_ERROR_NOT_SUPPORTED;

	observe(lane, "%s: %d", name, result);
	return result;
}
