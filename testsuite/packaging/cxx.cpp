/* cxx.cpp - the allocator and the memory resource of pinalloc.hpp. */
#include <pinalloc.hpp>

#include <map>
#include <string>
#include <utility>
#include <vector>

extern "C" {
#include "support/support.h"
}

template <class T>
using pinned_vector = std::vector<T, pinalloc::allocator<T>>;

struct alignas(8192) wide {
	char byte;
};

/* The text of the exception, which must be thrown. */
template <class Exception, class Action>
static std::string thrown_by(Action action)
{
	try {
		action();
	} catch (const Exception &error) {
		return error.what();
	}
	ck_abort_msg("nothing was thrown");
	return "";
}

START_TEST(a_growing_vector_stays_locked_and_is_freed)
{
	{
		pinned_vector<int> numbers;

		for (int i = 0; i < 3000; i++)
			numbers.push_back(i);
		ck_assert(kernel_has_locked(numbers.data(), numbers.size() * sizeof(int)));
		ck_assert_int_eq(numbers[1234], 1234);
	}
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST

START_TEST(a_rebound_allocator_keeps_its_handle)
{
	using entries = pinalloc::allocator<std::pair<const int, int>>;
	const auto handle = pinalloc::make_handle({});
	std::map<int, int, std::less<>, entries> squares{ entries(handle.get()) };

	squares[3] = 9;
	ck_assert_ptr_eq(query_block(&squares[3]).allocator, handle.get());
}
END_TEST

START_TEST(the_allocator_follows_its_memory)
{
	const auto handle = pinalloc::make_handle({});
	const pinalloc::allocator<int> own(handle.get());
	pinned_vector<int> first(10, 1, own);
	pinned_vector<int> second(10, 2);
	const int *memory = first.data();

	ck_assert(first.get_allocator() != second.get_allocator());
	first.swap(second);
	ck_assert(second.get_allocator() == own);
	first = std::move(second);
	ck_assert(first.get_allocator() == own);
	ck_assert_ptr_eq(first.data(), memory);
}
END_TEST

START_TEST(alignment_is_honoured)
{
	const pinned_vector<char> before(1);
	const pinned_vector<wide> typed(1);
	const std::pmr::vector<wide> polymorphic(1, pinalloc::default_resource());

	ck_assert_uint_eq(reinterpret_cast<uintptr_t>(typed.data()) % alignof(wide), 0);
	ck_assert_uint_eq(reinterpret_cast<uintptr_t>(polymorphic.data()) % alignof(wide), 0);
	ck_assert(kernel_has_locked(polymorphic.data(), sizeof(wide)));
}
END_TEST

START_TEST(no_bytes_give_distinct_pointers)
{
	std::pmr::memory_resource *resource = pinalloc::default_resource();
	void *first = resource->allocate(0);
	void *second = resource->allocate(0);

	ck_assert_ptr_ne(first, second);
	resource->deallocate(first, 0);
	resource->deallocate(second, 0);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST

START_TEST(resources_are_equal_when_their_handles_are)
{
	const auto handle = pinalloc::make_handle({});
	const pinalloc::memory_resource own(handle.get());

	ck_assert(own == pinalloc::memory_resource(handle.get()));
	ck_assert(own != *pinalloc::default_resource());
	ck_assert(*pinalloc::default_resource() != *std::pmr::new_delete_resource());
}
END_TEST

START_TEST(a_handle_frees_its_blocks)
{
	auto handle = pinalloc::make_handle({});

	ck_assert_ptr_nonnull(pin_alloc(64, handle.get()));
	handle.reset();
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST

START_TEST(failures_throw_and_name_their_cause)
{
	const auto small = pinalloc::make_handle({ { PIN_ATK_POOL_SIZE, KIB } });
	pinalloc::allocator<int> ints(small.get());

	const auto full = thrown_by<std::bad_alloc>([&] { (void)ints.allocate(KIB); });
	ck_assert_contains(full.c_str(), "pool_size");

	const auto odd = thrown_by<std::system_error>([] {
		pinalloc::make_handle({ { PIN_ATK_ALIGNMENT, 3 } });
	});
	ck_assert_contains(odd.c_str(), "alignment");

	thrown_by<std::bad_array_new_length>([&] { (void)ints.allocate(SIZE_MAX / 2); });
}
END_TEST

START_TEST(a_segment_moves_and_closes)
{
	pinalloc::segment first(nullptr, 100 * KIB, { { PIN_ATK_BACKGROUND, PIN_ATV_TRUE } });
	const std::byte *base = first.data();

	first.wait();
	pinalloc::segment second = std::exchange(first, {});

	ck_assert(first.data() == nullptr && first.size() == 0 && first.pinned() == 0);
	ck_assert(second.begin() == base && second.end() == base + 100 * KIB);
	ck_assert(second.pinned() == 100 * KIB && kernel_has_locked(base, 100 * KIB));
	second = {};
	ck_assert_int_eq(pin_state(base), PIN_STATE_UNKNOWN);
	const auto folder = thrown_by<std::system_error>([] { pinalloc::segment("/", 1); });
	ck_assert_contains(folder.c_str(), "segment /: ");
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(MIB, "pinalloc.hpp"))
		skip_program("nothing can be locked");

	TCase *tcase = add_case(suite, "pinalloc.hpp");

	tcase_add_test(tcase, a_growing_vector_stays_locked_and_is_freed);
	tcase_add_test(tcase, a_rebound_allocator_keeps_its_handle);
	tcase_add_test(tcase, the_allocator_follows_its_memory);
	tcase_add_test(tcase, alignment_is_honoured);
	tcase_add_test(tcase, no_bytes_give_distinct_pointers);
	tcase_add_test(tcase, resources_are_equal_when_their_handles_are);
	tcase_add_test(tcase, a_handle_frees_its_blocks);
	tcase_add_test(tcase, failures_throw_and_name_their_cause);
	tcase_add_test(tcase, a_segment_moves_and_closes);
}
