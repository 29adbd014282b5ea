/* ranges.c - an interval tree, balanced as a treap. */
#include "base/ranges.h"

#include "base/assert.h"

static uint64_t priority(const struct pin_span *span)
{
	uint64_t mixed = span->serial * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

/* The side of `root` that `span` belongs on. */
static int side_of(const struct pin_span *span, const struct pin_span *root)
{
	return span->start != root->start ? span->start > root->start : span->serial > root->serial;
}

static struct pin_span *adopt(struct pin_span *root, int side, struct pin_span *child)
{
	root->children[side] = child;
	root->reach = root->end;
	for (side = 0; side < 2; side++)
		if (root->children[side])
			root->reach = pin_max(root->reach, root->children[side]->reach);
	return root;
}

static struct pin_span *insert(struct pin_span *root, struct pin_span *span)
{
	if (!root)
		return span;
	int side = side_of(span, root);
	struct pin_span *child = insert(root->children[side], span);

	if (priority(child) <= priority(root))
		return adopt(root, side, child);
	return adopt(child, !side, adopt(root, side, child->children[!side]));
}

static struct pin_span *join(struct pin_span *low, struct pin_span *high)
{
	if (!low || !high)
		return low ?: high;
	return priority(low) > priority(high) ? adopt(low, 1, join(low->children[1], high))
					      : adopt(high, 0, join(low, high->children[0]));
}

static struct pin_span *erase(struct pin_span *root, const struct pin_span *span)
{
	if (root == span)
		return join(root->children[0], root->children[1]);
	int side = side_of(span, root);

	pin_assert(root->children[side]);
	return adopt(root, side, erase(root->children[side], span));
}

void pin_ranges_add(struct pin_ranges *ranges, struct pin_span *span, const void *start,
		    size_t size)
{
	uintptr_t end = (uintptr_t)start + size;

	*span = (struct pin_span){ (uintptr_t)start, end, end, ++ranges->last_serial, { 0 } };
	ranges->root = insert(ranges->root, span);
}

void pin_ranges_remove(struct pin_ranges *ranges, struct pin_span *span)
{
	ranges->root = erase(ranges->root, span);
}

static struct pin_span *find(struct pin_span *root, uintptr_t low, uintptr_t high,
			     const struct pin_span *last)
{
	for (; root && root->reach > low; root = root->children[0]) {
		if (root->start >= high || (last && !side_of(last, root)))
			continue;
		struct pin_span *found = find(root->children[1], low, high, last);

		if (found || root->end > low)
			return found ?: root;
	}
	return NULL;
}

struct pin_span *pin_ranges_next(const struct pin_ranges *ranges, const void *start, size_t size,
				 const struct pin_span *last)
{
	return find(ranges->root, (uintptr_t)start, (uintptr_t)start + size, last);
}
