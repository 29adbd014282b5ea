// maps.cc - a program for the benchmark to time: indexes made-up documents, and edits the index.
#include <cstdio>
#include <map>
#include <random>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{

using Document = std::vector<std::string>;

Document make_document(std::minstd_rand &random)
{
	Document words;

	for (auto left = 20 + random() % 100; left > 0; left--) {
		const auto number = random() % 3000;

		words.push_back(std::string(12 + number % 50, char('a' + number % 26)) +
				std::to_string(number));
	}
	return words;
}

std::size_t index_and_edit(std::minstd_rand &random)
{
	std::unordered_map<std::string, std::set<int>> postings;
	std::map<int, Document> documents;

	for (int id = 0; id < 1500; id++) {
		documents[id] = make_document(random);
		for (const std::string &word : documents[id])
			postings[word].insert(id);
		const auto old = documents.find(id - 200);

		if (old == documents.end())
			continue;
		for (const std::string &word : old->second) {
			postings[word].erase(old->first);
			if (postings[word].empty())
				postings.erase(word);
		}
		documents.erase(old);
	}
	return postings.size();
}

} // namespace

int main()
{
	std::minstd_rand random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): each run does the same
	std::size_t words = 0;

	for (int round = 0; round < 5; round++)
		words += index_and_edit(random);
	return std::printf("%zu\n", words) < 0;
}
