/* remedy.c - find the limit that decides how much can be pinned, and how to raise it. */
#include "api/frontend.h"
#include "tool/info/survey.h"

#include <string.h>

#define LITTLE PIN_GIB

static void consider(struct survey *survey, enum limit limit, size_t bytes)
{
	if (bytes < survey->pinnable) {
		survey->pinnable = bytes;
		survey->limit = limit;
	}
}

/* The default budget is a share of another limit, and that is the one to raise. */
static enum limit limit_behind_budget(const struct memory_limits *memory)
{
	if (pin_settings()->max.is_set)
		return LIMIT_BUDGET;
	return memory->cgroup_limit < memory->machine_total ? LIMIT_CGROUP : LIMIT_MEMORY;
}

/* A driver pins without regard to the memlock limit, unless it leaves the locking to us. */
static bool uses_mlock(const struct survey *survey)
{
	const struct pin_plugin_file *file;

	for (int i = 0; survey->provider && (file = pin_core.plugin_file(i)); i++) {
		if (file->state == PIN_FILE_ACTIVE && strcmp(file->name, survey->provider) == 0)
			return file->target.offer.flags & PIN_OFFER_NEEDS_LOCK;
	}
	return true;
}

static void find_limit(struct survey *survey)
{
	const struct machine *machine = &survey->machine;

	survey->pinnable = SIZE_MAX;
	if (survey->conflict[0])
		consider(survey, LIMIT_CONFLICT, 0);
	if (uses_mlock(survey) && !machine->memlock_is_lifted)
		consider(survey, LIMIT_MEMLOCK, machine->memlock);
	consider(survey, limit_behind_budget(&machine->memory), survey->budget);
	consider(survey, LIMIT_CGROUP, machine->memory.cgroup_available);
	consider(survey, LIMIT_MEMORY, machine->memory.machine_available);
}

static void advise(struct survey *survey, const char *where, const char *action)
{
	survey->remedies[survey->remedy_count++] = (struct remedy){ where, action };
}

static const char *shell_remedy(const struct machine *machine)
{
	if (machine->memlock_hard == SIZE_MAX)
		return "ulimit -l unlimited";
	if (machine->memlock_hard > machine->memlock && machine->memlock_hard >= LITTLE)
		return "ulimit -l \"$(ulimit -H -l)\"";
	return "sudo prlimit --memlock=unlimited --pid $$\n"
	       "or, so that `ulimit -l` is unlimited from the next login:\n"
	       "echo \"$USER - memlock unlimited\" | sudo tee -a /etc/security/limits.conf";
}

static void advise_on_memlock(struct survey *survey)
{
	advise(survey, "shell", shell_remedy(&survey->machine));
	advise(survey, "systemd", "LimitMEMLOCK=infinity in the unit's [Service] section");
	advise(survey, "Docker", "docker run --ulimit memlock=-1:-1");
	advise(survey, "Slurm",
	       "LimitMEMLOCK=infinity in slurmd.service, and\n"
	       "PropagateResourceLimitsExcept=MEMLOCK in slurm.conf");
}

static void advise_on_cgroup(struct survey *survey)
{
	advise(survey, "shell",
	       "raise memory.max (memory.limit_in_bytes with cgroup v1) of the group\n"
	       "in /proc/self/cgroup, or of its parent");
	advise(survey, "systemd", "MemoryMax=16G, say, in the unit's [Service] section");
	advise(survey, "Docker", "docker run --memory=16g, say");
	advise(survey, "Slurm", "sbatch --mem=16G, say");
}

void judge_limits(struct survey *survey)
{
	find_limit(survey);
	if (survey->limit == LIMIT_MEMLOCK)
		advise_on_memlock(survey);
	else if (survey->pinnable >= LITTLE)
		return;
	else if (survey->limit == LIMIT_CGROUP)
		advise_on_cgroup(survey);
	else if (survey->limit == LIMIT_BUDGET)
		advise(survey, "anywhere", "raise or unset PINALLOC_MAX");
	else if (survey->limit == LIMIT_MEMORY)
		advise(survey, "anywhere", "stop other programs, or add memory");
}
