/* loader.c - hand out our wrappers through dlsym and cuGetProcAddress, and watch dlopen.
 *
 * glibc tells who calls dlsym, dlvsym or dlopen by the return address, for RTLD_NEXT and the search
 * path. So each hook only asks a function here where to go, and jumps there. */
#include "on-use/loader.h"

#include "on-use/driver.h"
#include "on-use/modules.h"
#include "preload/drivers.h"
#include "preload/libc-table.h"

#include <pthread.h>
#include <string.h>

typedef void *dlsym_function(void *library, const char *name);
typedef void *dlvsym_function(void *library, const char *name, const char *version);
typedef void *dlopen_function(const char *name, int flags);
typedef void *dlmopen_function(Lmid_t space, const char *name, int flags);

#ifdef __x86_64__
#define OLDEST_VERSION "GLIBC_2.2.5"
#define JUMP(chooser)                            \
	"endbr64\n"                              \
	"push %rdi\n .cfi_adjust_cfa_offset 8\n" \
	"push %rsi\n .cfi_adjust_cfa_offset 8\n" \
	"push %rdx\n .cfi_adjust_cfa_offset 8\n" \
	"mov 24(%rsp), %rcx\n"                   \
	"call " #chooser "\n"                    \
	"pop %rdx\n .cfi_adjust_cfa_offset -8\n" \
	"pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
	"pop %rdi\n .cfi_adjust_cfa_offset -8\n" \
	"jmp *%rax\n"
#else
#define OLDEST_VERSION "GLIBC_2.17"
#define JUMP(chooser)                                             \
	"hint #34\n" /* bti c */                                  \
	"stp x29, x30, [sp, #-48]!\n .cfi_adjust_cfa_offset 48\n" \
	".cfi_rel_offset x29, 0\n .cfi_rel_offset x30, 8\n"       \
	"stp x0, x1, [sp, #16]\n"                                 \
	"str x2, [sp, #32]\n"                                     \
	"mov x3, x30\n"                                           \
	"bl " #chooser "\n"                                       \
	"mov x16, x0\n"                                           \
	"ldp x0, x1, [sp, #16]\n"                                 \
	"ldr x2, [sp, #32]\n"                                     \
	"ldp x29, x30, [sp], #48\n .cfi_adjust_cfa_offset -48\n"  \
	".cfi_restore x29\n .cfi_restore x30\n"                   \
	"br x16\n"
#endif

#define HOOK(name, chooser)                                                                \
	__asm__(".pushsection .text\n .p2align 4\n .globl " #name ", hook_of_" #name "\n"  \
		".hidden hook_of_" #name "\n .type " #name ", %function\n" #name           \
		":\n hook_of_" #name ":\n .cfi_startproc\n" JUMP(chooser) ".cfi_endproc\n" \
									  ".size " #name   \
									  ", . - " #name   \
									  "\n .popsection")

/* Each gets the first three arguments, and the return address. */
#define CHOOSER __attribute__((used)) void *
CHOOSER choose_dlsym(void *library, const char *name, void *unused, void *caller);
CHOOSER choose_dlvsym(void *library, const char *name, const char *version, void *caller);
CHOOSER choose_dlopen(const char *name, int flags, void *unused, void *caller);
CHOOSER choose_dlmopen(Lmid_t space, const char *name, int flags, void *caller);
__attribute__((visibility("hidden"))) dlsym_function hook_of_dlsym;
__attribute__((visibility("hidden"))) dlopen_function hook_of_dlopen;
__attribute__((visibility("hidden"))) dlmopen_function hook_of_dlmopen;

HOOK(dlsym, choose_dlsym);
HOOK(dlvsym, choose_dlvsym);
HOOK(dlopen, choose_dlopen);
HOOK(dlmopen, choose_dlmopen);

enum { DLSYM, DLOPEN, DLMOPEN, HOOKS };

static struct {
	const char *name;
	void *ours;
	_Atomic(void *) next;
} hooks[HOOKS] = { { .name = "dlsym", .ours = hook_of_dlsym },
		   { .name = "dlopen", .ours = hook_of_dlopen },
		   { .name = "dlmopen", .ours = hook_of_dlmopen } };

static PIN_TLS bool is_looking_up;
static PIN_TLS void *prepared_answer;

static dlvsym_function *next_dlvsym(void)
{
	static _Atomic(dlvsym_function *) found;

	if (!pin_load(&found))
		pin_store(&found, (dlvsym_function *)pin_find_next("dlvsym"));
	return pin_load(&found);
}

static dlsym_function *glibcs_dlsym(void)
{
	static _Atomic(dlsym_function *) found;

	if (!pin_load(&found))
		pin_store(&found,
			  (dlsym_function *)next_dlvsym()(RTLD_NEXT, "dlsym", OLDEST_VERSION));
	return pin_load(&found);
}

/* The call must come from here, and so cannot be a jump. */
static PIN_NOINLINE void *look_up(dlsym_function *function, void *library, const char *name)
{
	void *volatile address = function(library, name);

	return address;
}

/* glibc's, or another interposer's. */
static void *next(int hook)
{
	if (!pin_load(&hooks[hook].next))
		pin_store(&hooks[hook].next, look_up(glibcs_dlsym(), RTLD_NEXT, hooks[hook].name));
	return pin_load(&hooks[hook].next);
}

void *look_up_quietly(void *library, const char *name)
{
	void *address = look_up(glibcs_dlsym(), library, name);

	if (!address)
		dlerror();
	return address;
}

void *open_if_loaded(const char *name)
{
	void *library = ((dlopen_function *)next(DLOPEN))(name, RTLD_LAZY | RTLD_NOLOAD);

	if (!library)
		dlerror();
	return library;
}

bool is_first_to_define_dlsym(void)
{
	return look_up_quietly(RTLD_DEFAULT, "dlsym") == (void *)hook_of_dlsym;
}

/* Our wrapper of whichever export the answer is, so that no table of versions is needed. */
static void *wrap_answer(const char *name, void *answer)
{
	if (!answer || has_stood_down() || !is_of_concern(name))
		return answer;
	for (int i = 0; i < ENTRY_COUNT; i++) {
		if (answer == (void *)cuda.exported[i]) {
			pin_use.host->debug("on use: wrapping %s", entries[i].name);
			return (void *)entries[i].wrapper;
		}
	}
	stand_down("the program has looked up a form of %s that is unknown to us", name);
	return answer;
}

CUresult on_get_address(struct call *call)
{
	CUresult result = forward(call);
	void **answer = (void **)call->words[1];

	if (result == CUDA_SUCCESS && call->words[0] && answer)
		*answer = wrap_answer((const char *)call->words[0], *answer);
	return result;
}

/* What the caller would find if we exported nothing.  Its own libraries follow the global ones. */
static void *look_past_us(const char *name, void *caller)
{
	Dl_info module;
	void *answer = look_up_quietly(RTLD_NEXT, name);
	void *callers = !answer && caller && dladdr(caller, &module) && !is_in_executable(caller)
				? open_if_loaded(module.dli_fname)
				: NULL;

	if (callers) {
		answer = look_up_quietly(callers, name);
		dlclose(callers);
	}
	return answer ?: look_up(glibcs_dlsym(), RTLD_NEXT, name); /* for dlerror */
}

static void *give_prepared_answer(void *library, const char *name)
{
	(void)library;
	(void)name;
	return prepared_answer;
}

static bool is_in_driver(const void *address)
{
	Dl_info module;

	return dladdr(address, &module) && (strstr(basename(module.dli_fname), "libcuda.so") ||
					    strstr(basename(module.dli_fname), "libnvidia-"));
}

static bool is_defined_by(const void *caller, const char *name)
{
	Dl_info callers;
	Dl_info definers;
	void *library = dladdr(caller, &callers) ? open_if_loaded(callers.dli_fname) : NULL;
	void *address = library ? look_up_quietly(library, name) : NULL;

	if (library)
		dlclose(library);
	return address && dladdr(address, &definers) && definers.dli_fbase == callers.dli_fbase;
}

/* A library that has a function of that name is an interposer, and our wrapper would lead back to
 * it.  Any other, such as UCX, just wants the driver's.  Only glibc knows which libraries come next
 * for it, so it gets the function even where it might have found none. */
static dlsym_function *choose_for_next(const char *name, const void *caller)
{
	if (is_defined_by(caller, name))
		stand_down("another library defines %s too", name);
	void *drivers = find_driver() && !has_stood_down()
				? look_up_quietly(open_if_loaded("libcuda.so.1"), name)
				: NULL;

	prepared_answer = wrap_answer(name, drivers);
	return drivers ? give_prepared_answer : (dlsym_function *)next(DLSYM);
}

/* Under WSL the driver's library is a shim, which looks up the real one's functions. */
static dlsym_function *choose_for_cuda(void *library, const char *name, void *caller)
{
	if (is_in_driver(caller))
		return next(DLSYM);
	if (library == RTLD_NEXT && !is_in_executable(caller))
		return choose_for_next(name, caller);
	const struct entry *entry = find_entry(name);
	const struct driver *driver = find_driver();
	void *answer = look_up(next(DLSYM), library == RTLD_NEXT ? RTLD_DEFAULT : library, name);

	if ((entry && answer == (void *)entry->wrapper) || library == RTLD_NEXT ||
	    (!answer && library == RTLD_DEFAULT))
		answer = look_past_us(name, library == RTLD_DEFAULT ? caller : NULL);
	prepared_answer = driver ? wrap_answer(name, answer) : answer;
	return give_prepared_answer;
}

/* Foreign function interfaces take the loader's functions from a handle of libc's. */
static dlsym_function *choose_for_loader(void *library, const char *name)
{
	for (int hook = 0; hook < HOOKS && library != RTLD_NEXT && library != RTLD_DEFAULT;
	     hook++) {
		if (strcmp(name, hooks[hook].name) == 0 &&
		    next(hook) == look_up(glibcs_dlsym(), library, name)) {
			prepared_answer = hooks[hook].ours;
			return give_prepared_answer;
		}
	}
	return next(DLSYM);
}

void *choose_dlsym(void *library, const char *name, void *unused, void *caller)
{
	PIN_KEEP_ERRNO;

	(void)unused;
	if (is_looking_up) /* another interposer's dlsym has come back to ours */
		return glibcs_dlsym();
	/* A survey takes the lock on the loader's list, so it follows only a call that did too. */
	if (pin_has_loaded_a_library) {
		pin_has_loaded_a_library = false;
		survey_modules();
	}
	if (!name)
		return next(DLSYM);
	if (!is_of_concern(name))
		return choose_for_loader(library, name);
	is_looking_up = true;
	dlsym_function *function = choose_for_cuda(library, name, caller);

	is_looking_up = false;
	return function;
}

/* The driver's functions have no versions, so any version finds them. */
void *choose_dlvsym(void *library, const char *name, const char *version, void *caller)
{
	PIN_KEEP_ERRNO;

	(void)library;
	(void)version;
	if (name && is_of_concern(name) && !is_in_driver(caller))
		stand_down("the program has looked up %s with dlvsym", name);
	return next_dlvsym();
}

/* A deep-bound module has the loader's own dlsym, so nothing shows whether it uses CUDA. */
static void expect_module(const char *name, int flags, const void *caller)
{
	PIN_KEEP_ERRNO;

	if (name && flags & RTLD_DEEPBIND && !(flags & RTLD_NOLOAD) && !is_in_driver(caller) &&
	    !strstr(basename(name), "libcuda.so"))
		stand_down("%s is loaded with RTLD_DEEPBIND", basename(name));
}

void *choose_dlopen(const char *name, int flags, void *unused, void *caller)
{
	(void)unused;
	expect_module(name, flags, caller);
	return next(DLOPEN);
}

/* Another namespace has a driver of its own, which knows nothing of what we register. */
void *choose_dlmopen(Lmid_t space, const char *name, int flags, void *caller)
{
	if (space == LM_ID_BASE)
		expect_module(name, flags, caller);
	return next(DLMOPEN);
}

/* In a child, the lock on the loader's list may belong to a thread that is gone. */
static void put_off_survey(void)
{
	pin_has_loaded_a_library = false;
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(NULL, NULL, put_off_survey);
	survey_modules();
}
