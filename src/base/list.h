/* list.h - intrusive doubly linked lists.  A zeroed list is empty. */
#ifndef PIN_LIST_H
#define PIN_LIST_H

#include "base/compiler.h"

struct pin_link {
	struct pin_link *next;
	struct pin_link **back; /* what points at this link; NULL while on no list */
};

struct pin_list {
	struct pin_link *first;
};

static inline void pin_list_push(struct pin_list *list, struct pin_link *link)
{
	link->next = list->first;
	link->back = &list->first;
	if (list->first)
		list->first->back = &link->next;
	list->first = link;
}

static inline void pin_list_remove(struct pin_link *link)
{
	*link->back = link->next;
	if (link->next)
		link->next->back = link->back;
	link->back = NULL;
}

static inline bool pin_is_linked(const struct pin_link *link)
{
	return link->back != NULL;
}

/* A list whose oldest comes first.  A zeroed one is empty. */
struct pin_queue {
	struct pin_list list;
	struct pin_link **end; /* where the next link goes, unless the list is empty */
};

static inline void pin_queue_append(struct pin_queue *queue, struct pin_link *link)
{
	link->next = NULL;
	link->back = queue->list.first ? queue->end : &queue->list.first;
	*link->back = link;
	queue->end = &link->next;
}

static inline void pin_queue_prepend(struct pin_queue *queue, struct pin_link *link)
{
	if (!queue->list.first)
		queue->end = &link->next;
	pin_list_push(&queue->list, link);
}

static inline void pin_queue_remove(struct pin_queue *queue, struct pin_link *link)
{
	if (!link->next)
		queue->end = link->back;
	pin_list_remove(link);
}

static inline void *pin_link_owner(void *link, size_t offset)
{
	return link ? (char *)link - offset : NULL;
}

#define pin_list_entry(link, type, member) ((type *)pin_link_owner(link, offsetof(type, member)))

/* The body may remove `item`. */
#define pin_list_for_each(type, item, list, member)                                                \
	for (__typeof__(type) *(item) = pin_list_entry((list)->first, type, member), *item##_next; \
	     (item) && (item##_next = pin_list_entry((item)->member.next, type, member), true);    \
	     (item) = item##_next)

#endif
