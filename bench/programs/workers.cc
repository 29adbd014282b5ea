// workers.cc - a program for the benchmark to time: the main thread loads records into shards, and
// a worker for each shard then edits its own and sends messages to the next.
#include <array>
#include <cstdio>
#include <list>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

namespace
{

constexpr unsigned int shard_count = 2;
constexpr unsigned int records = 4000;
constexpr unsigned int edits = 1500000;
constexpr unsigned int edits_per_message = 16;
constexpr unsigned int messages_per_letter = 64;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the mail has a cache line of its own
struct alignas(128) Shard {
	std::unordered_map<unsigned long, std::vector<std::string>> table;
	std::size_t sent_bytes = 0;
	alignas(128) std::mutex lock;
	std::list<std::string> mail;
};

std::vector<std::string> make_record(std::minstd_rand &random)
{
	std::vector<std::string> fields(1 + random() % 4);

	for (std::string &field : fields)
		field.assign(16 + random() % 200, 'x');
	return fields;
}

void work(Shard &own, Shard &next, unsigned int seed)
{
	std::minstd_rand random(seed);
	std::list<std::string> letter;

	for (unsigned int edit = 0; edit < edits; edit++) {
		std::vector<std::string> &record = own.table[random() % records];

		if (edit % edits_per_message == 0) {
			own.sent_bytes += record[0].size();
			letter.push_back(std::move(record[0]));
		}
		record = make_record(random);
		if (letter.size() < messages_per_letter)
			continue;
		const std::scoped_lock both(own.lock, next.lock);

		next.mail.splice(next.mail.end(), letter);
		own.mail.clear();
	}
}

} // namespace

int main()
{
	std::minstd_rand random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): each run does the same
	std::array<Shard, shard_count> shards;
	std::vector<std::thread> threads;
	std::size_t bytes = 0;

	for (unsigned int key = 0; key < records; key++)
		for (Shard &shard : shards)
			shard.table[key] = make_record(random);
	threads.reserve(shard_count);
	for (unsigned int i = 0; i < shard_count; i++)
		threads.emplace_back(work, std::ref(shards[i]),
				     std::ref(shards[(i + 1) % shard_count]), i + 2);
	for (unsigned int i = 0; i < shard_count; i++) {
		threads[i].join();
		bytes += shards[i].sent_bytes;
	}
	return std::printf("%zu\n", bytes) < 0;
}
