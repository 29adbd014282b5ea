/* sdma.c - execute the packets that ROCr gives a copy engine.  A position counts bytes.
 *
 * A packet is 32-bit words, of which the first names the operation.  None wraps around the ring. */
#include "driver.h"

enum { NOP = 0, COPY = 1, FENCE = 5, TRAP = 6, POLL = 8, ATOMIC = 10, TIMESTAMP = 13 };
enum { COPY_LINEAR = 0, COPY_BOX = 4, POLL_EQUAL = 3, ATOMIC_ADD_64 = 47 };

struct packet {
	int gpu;
	uint64_t address;
};

static uint32_t word(struct packet packet, uint64_t index)
{
	return (uint32_t)gpu_load(packet.gpu, packet.address + 4 * index, 4);
}

static uint64_t two_words(struct packet packet, uint64_t index)
{
	return word(packet, index) | (uint64_t)word(packet, index + 1) << 32;
}

static uint32_t bits(uint32_t value, int lowest, int count)
{
	return value >> lowest & ((1U << count) - 1);
}

static void require(bool is_known, uint32_t header)
{
	if (!is_known)
		violation("an SDMA packet with the header %#x", header);
}

/* A poll of a register, and not of memory, is a cache flush. */
static bool poll_is_over(struct packet packet, uint32_t header)
{
	if (!bits(header, 31, 1))
		return true;
	require(bits(header, 28, 3) == POLL_EQUAL, header);
	return (gpu_load(packet.gpu, two_words(packet, 1), 4) & word(packet, 4)) == word(packet, 3);
}

/* One side of a box is five words: an address, offsets and pitches, counted in elements. */
static uint64_t row_address(struct packet packet, uint64_t side, uint64_t y, uint64_t z)
{
	uint64_t row_pitch = bits(word(packet, side + 3), 13, 19) + 1;
	uint64_t slice_pitch = bits(word(packet, side + 4), 0, 28) + 1;
	uint64_t elements = bits(word(packet, side + 2), 0, 14) +
			    (y + bits(word(packet, side + 2), 16, 14)) * row_pitch +
			    (z + bits(word(packet, side + 3), 0, 11)) * slice_pitch;

	return two_words(packet, side) + (elements << bits(word(packet, 0), 29, 3));
}

/* Every count is stored less one. */
static uint32_t copy(struct packet packet, uint32_t header)
{
	if (bits(header, 8, 8) == COPY_LINEAR) {
		gpu_copy(packet.gpu, two_words(packet, 5), two_words(packet, 3),
			 bits(word(packet, 1), 0, 30) + 1);
		return 7;
	}
	require(bits(header, 8, 8) == COPY_BOX, header);
	uint32_t row_bytes = (bits(word(packet, 11), 0, 14) + 1) << bits(header, 29, 3);

	for (uint64_t z = 0; z <= bits(word(packet, 12), 0, 11); z++)
		for (uint64_t y = 0; y <= bits(word(packet, 11), 16, 14); y++)
			gpu_copy(packet.gpu, row_address(packet, 6, y, z),
				 row_address(packet, 1, y, z), row_bytes);
	return 13;
}

/* Gives the packet's length in words, or 0 if it has to wait. */
static uint32_t execute(struct packet packet)
{
	uint32_t header = word(packet, 0);

	switch (bits(header, 0, 8)) {
	case NOP:
		return 1 + bits(header, 16, 14);
	case COPY:
		return copy(packet, header);
	case FENCE:
		gpu_store(packet.gpu, two_words(packet, 1), 4, word(packet, 3));
		return 4;
	case TRAP:
		raise_event(bits(word(packet, 1), 0, 28));
		return 2;
	case POLL:
		return poll_is_over(packet, header) ? 6 : 0;
	case ATOMIC:
		require(bits(header, 25, 7) == ATOMIC_ADD_64, header);
		gpu_add(packet.gpu, two_words(packet, 1), two_words(packet, 3));
		return 8;
	default:
		require(bits(header, 0, 8) == TIMESTAMP, header);
		gpu_store(packet.gpu, two_words(packet, 1), 8, nanoseconds());
		return 3;
	}
}

bool run_sdma_packet(const struct queue *queue, uint64_t *position)
{
	uint64_t words =
		execute((struct packet){ queue->gpu, queue->ring + *position % queue->ring_size });

	*position += 4 * words;
	return words > 0;
}
