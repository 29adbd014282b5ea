/* words.cpp - some templates for a compiler to work on. */
#include <map>
#include <vector>

std::map<int, int> count_words(const std::vector<int> &words)
{
	std::map<int, int> counts;

	for (int word : words)
		counts[word]++;
	return counts;
}
