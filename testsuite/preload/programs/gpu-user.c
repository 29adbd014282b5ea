/* gpu-user.c [ask|fork|quit] - load the library that DRIVER names, if any, and start CUDA if it is
 * that.  It imports pin_wait_registered only if it is built with MAY_ASK. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef MAY_ASK
#include <pinalloc.h>
#endif

static void start_cuda(void *library)
{
	int (*init)(unsigned int) = dlsym(library, "cuInit");
	int (*retain)(void **, int) = dlsym(library, "cuDevicePrimaryCtxRetain");
	void *context;

	if (init && init(0) == 0)
		retain(&context, 0);
}

int main(int argc, char **argv)
{
	const char *action = argc > 1 ? argv[1] : "";
	const char *driver = getenv("DRIVER");
	void *library = driver ? dlopen(driver, RTLD_NOW) : NULL;

	if (driver && !library)
		return EXIT_FAILURE;
	if (library)
		start_cuda(library);
	void *volatile block = malloc(1 << 20);

	free(block);
#ifdef MAY_ASK
	if (strcmp(action, "ask") == 0)
		return pin_wait_registered();
#endif
	if (strcmp(action, "quit") == 0)
		_exit(EXIT_SUCCESS);
	if (strcmp(action, "fork") == 0 && fork() > 0)
		wait(NULL);
	return EXIT_SUCCESS;
}
