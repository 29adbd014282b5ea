/* new.cpp - every form of new and delete must reach the replacement. */
#include "new.h"

#include <cstdint>
#include <memory>
#include <new>
#include <pinalloc.h>
#include <vector>

namespace
{

struct alignas(16384) aligned {
	char bytes[100];
};

bool is_live(std::uintptr_t address)
{
	pin_info_t info = {};

	info.struct_size = sizeof(info);
	/* NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): any address may be asked about. */
	return pin_query(reinterpret_cast<void *>(address), &info) == 0 &&
	       info.state == PIN_STATE_LOCKED;
}

template <typename Owner>
bool lives_and_dies(Owner owner, std::size_t alignment = 16)
{
	volatile auto address = reinterpret_cast<std::uintptr_t>(owner.get());
	bool was_live = is_live(address);

	owner.reset();
	return was_live && !is_live(address) && address % alignment == 0;
}

bool throws_for(std::size_t size)
{
	try {
		void *volatile block = ::operator new(size);

		::operator delete(block);
		return false;
	} catch (const std::bad_alloc &) {
		return true;
	}
}

} // namespace

const char *try_new_and_delete(void)
{
	volatile std::size_t too_large = PTRDIFF_MAX;
	std::vector<double> numbers(50000);

	if (!is_live(reinterpret_cast<std::uintptr_t>(numbers.data())))
		return "std::vector";
	if (!lives_and_dies(std::make_unique<int>()))
		return "new";
	if (!lives_and_dies(std::make_unique<char[]>(300000)))
		return "new[]";
	if (!lives_and_dies(std::unique_ptr<int>(new (std::nothrow) int)))
		return "nothrow new";
	if (!lives_and_dies(std::make_unique<aligned>(), alignof(aligned)))
		return "aligned new";
	if (!lives_and_dies(std::make_unique<aligned[]>(3), alignof(aligned)))
		return "aligned new[]";
	return throws_for(too_large) ? nullptr : "std::bad_alloc";
}
