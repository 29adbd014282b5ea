/* cuda-log.c - the sign that the fake libcuda keeps a log of errors.  The log is always empty. */
#include "cuda-fake.h"

CUresult cuLogsCurrent(unsigned int *iterator, unsigned int flags)
{
	return FAKE_CALL(flags ? CUDA_ERROR_INVALID_VALUE : GIVE(iterator, 0));
}
