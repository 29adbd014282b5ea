/* store-buffers.pml - memory as processors show it: a store waits in its thread's buffer.
 *
 * A thread reads its own waiting stores at once.  Others see them only when they have drained,
 * which can be at any time.  They drain in order, as on x86, unless STORES_OVERTAKE is defined.
 * Then, as on Arm, a store can overtake earlier ones to other addresses, unless it is a release.
 * Loads are never reordered.
 *
 * The model that includes this defines THREAD_COUNT and WORD_COUNT.  Its threads must be the first
 * processes that it declares, because a thread's _pid chooses its buffer. */

/* A thread whose buffer is full waits until a store has drained. */
#define BUFFER_DEPTH 4

typedef waiting_store {
	byte address;
	byte value;
	bool is_release
}

typedef store_buffer {
	byte count;
	waiting_store stores[BUFFER_DEPTH] /* the oldest first */
}

byte memory[WORD_COUNT];
store_buffer buffers[THREAD_COUNT];
hidden byte at; /* an index into a buffer, within one indivisible step */

#define own_buffer buffers[_pid]

inline buffer_store(where, what, releases)
{
	d_step {
		own_buffer.count < BUFFER_DEPTH;
		own_buffer.stores[own_buffer.count].address = where;
		own_buffer.stores[own_buffer.count].value = what;
		own_buffer.stores[own_buffer.count].is_release = releases;
		own_buffer.count++
	}
}

#define store(where, what) buffer_store(where, what, false)
#define store_release(where, what) buffer_store(where, what, true)

/* Gives the thread's newest waiting store to that address, or else what memory has. */
inline load(result, where)
{
	d_step {
		result = memory[where];
		for (at : 0 .. own_buffer.count - 1) {
			if
			:: own_buffer.stores[at].address == where ->
				result = own_buffer.stores[at].value
			:: else
			fi
		}
		skip /* Spin wants a statement here for the loop to end on */
	}
}

/* A fence is a wait for the buffer to drain, which it is always free to do. */
#define has_drained(thread) (buffers[thread].count == 0)

inline lock(is_taken)
{
	d_step { !is_taken && has_drained(_pid) -> is_taken = true }
}

inline unlock(is_taken)
{
	d_step { has_drained(_pid) -> assert(is_taken); is_taken = false }
}

hidden byte may_drain; /* Spin cannot hide a bool */

/* Writes one waiting store to memory, if the earlier ones allow it. */
inline drain(buffer, position)
{
	may_drain = true;
	for (at : 0 .. position - 1) {
		may_drain = may_drain && !buffer.stores[position].is_release &&
			    buffer.stores[at].address != buffer.stores[position].address
	}
	if
	:: may_drain ->
		memory[buffer.stores[position].address] = buffer.stores[position].value;
		buffer.count--;
		for (at : position .. buffer.count - 1) {
			buffer.stores[at].address = buffer.stores[at + 1].address;
			buffer.stores[at].value = buffer.stores[at + 1].value;
			buffer.stores[at].is_release = buffer.stores[at + 1].is_release
		}
		/* Or the search would tell states apart by what an unused entry has. */
		buffer.stores[buffer.count].address = 0;
		buffer.stores[buffer.count].value = 0;
		buffer.stores[buffer.count].is_release = false
	:: else
	fi
}

#define try_to_drain(thread, position) \
	d_step { buffers[thread].count > position -> drain(buffers[thread], position) }

/* The hardware's part, for one thread.  It has a choice for each position in the buffer. */
proctype drainer(byte thread)
{
end:	do
	:: try_to_drain(thread, 0)
#ifdef STORES_OVERTAKE
	:: try_to_drain(thread, 1)
	:: try_to_drain(thread, 2)
	:: try_to_drain(thread, 3)
#endif
	od
}
