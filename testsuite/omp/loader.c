/* loader.c - a program with no OpenMP runtime.  It runs the main() of each module, twice.
 *
 * Usage: loader [local|global MODULE...]
 *        loader with MODULE ARGUMENT...      runs it once, with those arguments */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int run_module(const char *path, int scope, int argc, char **argv)
{
	void *module = dlopen(path, RTLD_NOW | scope);
	int (*module_main)(int, char **) =
		module ? (int (*)(int, char **))dlsym(module, "main") : NULL;

	if (!module_main) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	return module_main(argc, argv) || dlclose(module);
}

int main(int argc, char **argv)
{
	const char *stale_error = dlerror();

	if (stale_error || dlsym(RTLD_DEFAULT, "omp_get_num_threads")) {
		fprintf(stderr, "%s\n", stale_error ? stale_error : "a runtime is loaded");
		return 1;
	}
	if (argc > 2 && strcmp(argv[1], "with") == 0)
		return run_module(argv[2], RTLD_LOCAL, argc - 2, argv + 2);
	for (int i = 2; i < argc; i++) {
		int scope = strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;

		for (int round = 0; round < 2; round++) {
			if (run_module(argv[i], scope, 1, argv))
				return 1;
		}
	}
	return 0;
}
