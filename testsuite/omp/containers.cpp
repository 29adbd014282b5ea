/* containers.cpp - a C++ program keeps a vector and private objects in pinned memory. */
#include "locked.h"

#include <cstdio>
#include <new>
#include <numeric>
#include <omp.h>
#include <vector>

namespace
{

/* Takes from the default allocator, through the default arguments that C++ has. */
template <typename T>
struct OmpAllocator {
	using value_type = T;

	T *allocate(std::size_t count)
	{
		if (void *block = omp_aligned_alloc(alignof(T), count * sizeof(T)))
			return static_cast<T *>(block);
		throw std::bad_alloc();
	}

	void deallocate(T *block, std::size_t)
	{
		omp_free(block);
	}
};

struct Tile {
	double cells[512] = { 1.5 };
};

bool vector_is_locked()
{
	constexpr long count = 20000;
	std::vector<long, OmpAllocator<long>> values;

	for (long i = 1; i <= count; i++)
		values.push_back(i);
	return is_locked(values.data(), count * sizeof(long)) &&
	       std::accumulate(values.begin(), values.end(), 0L) == count * (count + 1) / 2;
}

bool tiles_are_locked([[maybe_unused]] omp_allocator_handle_t allocator)
{
	Tile tile;
	int locked = 0;

#pragma omp parallel num_threads(2) private(tile) allocate(allocator : tile) reduction(+ : locked)
	locked += is_locked(&tile, sizeof(tile)) && tile.cells[0] == 1.5;
	return locked == 2;
}

} // namespace

int main()
{
	omp_alloctrait_t trait = { omp_atk_pinned, omp_atv_true };
	omp_allocator_handle_t pinned = omp_init_allocator(omp_default_mem_space, 1, &trait);
	bool locked = tiles_are_locked(pinned);

	omp_set_default_allocator(pinned);
	try {
		std::puts(locked && vector_is_locked() ? "locked" : "not locked");
	} catch (const std::exception &error) {
		std::puts(error.what());
	}
	omp_set_default_allocator(omp_default_mem_alloc);
	omp_destroy_allocator(pinned);
}
