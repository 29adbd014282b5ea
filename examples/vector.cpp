/* vector.cpp - standard containers in pinned memory. */
#include <pinalloc.hpp>

#include <iostream>
#include <numeric>
#include <vector>

template <class Vector>
static bool report(const char *name, Vector &numbers)
{
	const bool pinned = pin_state(numbers.data()) >= PIN_STATE_LOCKED;

	std::iota(numbers.begin(), numbers.end(), 1);
	std::cout << name << ": " << (pinned ? "pinned" : "not pinned") << ", sum "
		  << std::accumulate(numbers.begin(), numbers.end(), 0) << '\n';
	return pinned;
}

int main()
{
	try {
		std::vector<int, pinalloc::allocator<int>> plain(1000);

		/* The handle and the resource come first, because they must outlive the vector. */
		const auto handle = pinalloc::make_handle({ { PIN_ATK_ALIGNMENT, 4096 } });
		pinalloc::memory_resource resource(handle.get());
		std::pmr::vector<int> aligned(1000, &resource);

		return report("std::vector", plain) && report("std::pmr::vector", aligned) ? 0 : 1;
	} catch (const std::exception &error) {
		std::cerr << error.what() << '\n';
		return 1;
	}
}
