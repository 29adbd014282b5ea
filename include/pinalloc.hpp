/* pinalloc.hpp - pinned memory for the C++17 standard containers.
 *
 * Neither class owns its pin_allocator_t, which must outlive every container that uses it.
 * A null one means the default allocator, as in pinalloc.h. */
#ifndef PINALLOC_HPP
#define PINALLOC_HPP

#include "pinalloc.h"

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <limits>
#include <memory>
#include <memory_resource>
#include <new>
#include <system_error>
#include <type_traits>

namespace pinalloc
{

/* A std::bad_alloc whose what() names the limit or the driver that refused. */
class bad_alloc : public std::bad_alloc
{
public:
	explicit bad_alloc(const char *why) noexcept
	{
		std::snprintf(why_, sizeof(why_), "pinalloc: %s", why);
	}

	const char *what() const noexcept override
	{
		return why_;
	}

private:
	char why_[1024]; /* not a std::string: memory has just run out */
};

namespace detail
{

inline void *allocate(std::size_t size, std::size_t alignment, pin_allocator_t *handle)
{
	/* C++ wants a unique pointer for no bytes, where pinalloc gives NULL. */
	void *block = pin_aligned_alloc(alignment, size != 0 ? size : 1, handle);

	if (block == nullptr)
		throw bad_alloc(pin_last_error());
	return block;
}

struct close_segment {
	void operator()(pin_segment_t *handle) const noexcept
	{
		pin_segment_close(handle);
	}
};

struct destroy_allocator {
	void operator()(pin_allocator_t *handle) const noexcept
	{
		pin_destroy_allocator(handle);
	}
};

} // namespace detail

/* Owns a pin_allocator_t, and with it all of its blocks. */
using unique_handle = std::unique_ptr<pin_allocator_t, detail::destroy_allocator>;

/* pin_init_allocator(), failing with std::system_error. */
inline unique_handle make_handle(std::initializer_list<pin_trait_t> traits)
{
	unique_handle handle(pin_init_allocator(static_cast<int>(traits.size()), traits.begin()));

	if (!handle)
		throw std::system_error(errno, std::generic_category(), pin_last_error());
	return handle;
}

/* Owns a pin_segment_t.  Failures are std::system_error.  One that has been moved from is empty. */
class segment
{
public:
	segment() noexcept = default;

	/* A null path gives private memory, and a size of 0 is the file's own. */
	explicit segment(const char *path, std::size_t size = 0,
			 std::initializer_list<pin_trait_t> traits = {})
		: handle_(pin_segment_open(path, size, static_cast<int>(traits.size()),
					   traits.begin()))
	{
		if (!handle_)
			throw std::system_error(errno, std::generic_category(), pin_last_error());
	}

	std::byte *data() const noexcept
	{
		return handle_ ? static_cast<std::byte *>(pin_segment_base(handle())) : nullptr;
	}

	std::size_t size() const noexcept
	{
		return handle_ ? pin_segment_size(handle()) : 0;
	}

	/* With these it converts to a std::span. */
	std::byte *begin() const noexcept
	{
		return data();
	}

	std::byte *end() const noexcept
	{
		return data() + size();
	}

	std::size_t pinned() const noexcept
	{
		return handle_ ? pin_segment_pinned(handle()) : 0;
	}

	void wait(std::size_t bytes = std::numeric_limits<std::size_t>::max()) const
	{
		if (int code = handle_ ? pin_segment_wait(handle(), bytes) : 0)
			throw std::system_error(code, std::generic_category(), pin_last_error());
	}

	pin_segment_t *handle() const noexcept
	{
		return handle_.get();
	}

private:
	std::unique_ptr<pin_segment_t, detail::close_segment> handle_;
};

/* A standard allocator.  It moves and swaps along with its container's memory. */
template <class T>
class allocator
{
public:
	using value_type = T;
	using propagate_on_container_move_assignment = std::true_type;
	using propagate_on_container_swap = std::true_type;

	constexpr allocator() noexcept = default;

	constexpr explicit allocator(pin_allocator_t *source) noexcept : handle_(source)
	{
	}

	template <class U>
	constexpr allocator(const allocator<U> &other) noexcept : handle_(other.handle())
	{
	}

	[[nodiscard]] T *allocate(std::size_t count)
	{
		/* NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer. */
		constexpr std::size_t size = sizeof(T);

		if (count > std::numeric_limits<std::size_t>::max() / size)
			throw std::bad_array_new_length();
		return static_cast<T *>(detail::allocate(count * size, alignof(T), handle_));
	}

	void deallocate(T *block, std::size_t /* count */) noexcept
	{
		pin_free(block);
	}

	constexpr pin_allocator_t *handle() const noexcept
	{
		return handle_;
	}

private:
	pin_allocator_t *handle_ = nullptr;
};

/* Any allocator could free any block, but a block dies with the handle that it came from. */
template <class T, class U>
constexpr bool operator==(const allocator<T> &left, const allocator<U> &right) noexcept
{
	return left.handle() == right.handle();
}

template <class T, class U>
constexpr bool operator!=(const allocator<T> &left, const allocator<U> &right) noexcept
{
	return !(left == right);
}

/* For the std::pmr containers. */
class memory_resource final : public std::pmr::memory_resource
{
public:
	explicit memory_resource(pin_allocator_t *source = nullptr) noexcept : handle_(source)
	{
	}

	pin_allocator_t *handle() const noexcept
	{
		return handle_;
	}

private:
	void *do_allocate(std::size_t size, std::size_t alignment) override
	{
		return detail::allocate(size, alignment, handle_);
	}

	void do_deallocate(void *block, std::size_t /* size */,
			   std::size_t /* alignment */) override
	{
		pin_free(block);
	}

	bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
	{
#ifdef __cpp_rtti
		if (const auto *pinned = dynamic_cast<const memory_resource *>(&other))
			return pinned->handle_ == handle_;
#endif
		return this == &other;
	}

	pin_allocator_t *handle_;
};

/* The default allocator's resource.  It is never destroyed, so static containers may use it. */
inline memory_resource *default_resource() noexcept
{
	alignas(memory_resource) static unsigned char storage[sizeof(memory_resource)];
	static auto *const resource = new (storage) memory_resource;

	return resource;
}

} // namespace pinalloc

#endif
