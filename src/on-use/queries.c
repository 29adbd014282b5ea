/* queries.c - have the driver answer for an address as if we had pinned nothing. */
#include "on-use/pool.h"

/* Pageable for sure, so the answers for it are the driver's own for such memory. */
static char decoy;

/* The driver's ids count up from the bottom. */
#define POOLED_IDS (UINT64_C(1) << 62)

struct answer {
	CUresult result;
	uintptr_t address;
	struct belief belief;
};

static struct answer ask(struct call *call)
{
	uintptr_t *word = word_for(call, 'a');
	struct pin_region *region = pin_mallocs_region((void *)*word);
	struct answer answer = { .address = *word };

	if (!region)
		answer.belief = pool_describe((void *)*word);
	else if (pin_use.begin(region))
		answer.belief.verdict = UNKNOWN;
	if (answer.belief.verdict == UNKNOWN)
		*word = (uintptr_t)&decoy;
	answer.result = forward(call);
	if (region)
		pin_use.end(region);
	return answer;
}

static void correct(const struct answer *answer, CUpointer_attribute attribute, void *value)
{
	bool is_pointer = attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER ||
			  attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER;

	if (answer->result != CUDA_SUCCESS || !value)
		return;
	if (answer->belief.verdict == UNKNOWN && is_pointer && *(char **)value == &decoy)
		*(uintptr_t *)value = answer->address;
	if (answer->belief.verdict == ALLOCATED && attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)value = answer->belief.size;
	if (answer->belief.verdict == ALLOCATED && attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
		*(uint64_t *)value = POOLED_IDS | answer->belief.serial;
}

CUresult on_query(struct call *call)
{
	return ask(call).result;
}

CUresult on_get_attribute(struct call *call)
{
	struct answer answer = ask(call);

	correct(&answer, (CUpointer_attribute)call->words[1], (void *)call->words[0]);
	return answer.result;
}

CUresult on_get_attributes(struct call *call)
{
	struct answer answer = ask(call);
	const CUpointer_attribute *attributes = (const CUpointer_attribute *)call->words[1];
	void *const *values = (void *const *)call->words[2];

	for (unsigned int i = 0; answer.result == CUDA_SUCCESS && i < (unsigned int)call->words[0];
	     i++)
		correct(&answer, attributes[i], values[i]);
	return answer.result;
}

CUresult on_get_range(struct call *call)
{
	struct answer answer = ask(call);

	correct(&answer, CU_POINTER_ATTRIBUTE_RANGE_SIZE, (void *)call->words[1]);
	return answer.result;
}
