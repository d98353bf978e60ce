// Two threads that keep the standard containers, the allocator and the kernel busy, for SECONDS of CPU each.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

static std::vector<std::string> make_words(std::mt19937 &random) {
    std::vector<std::string> words;
    for (int i = 0; i < 4000; i++) {
        std::ostringstream word;
        word << "word-" << std::hex << random() % 3000 << '-' << std::dec << random() % 7 << ".example";
        words.push_back(word.str());
    }
    return words;
}

static size_t count_matches(const std::vector<std::string> &words) {
    const std::regex pattern("word-[a-f0-9]*a-[0-3]");
    return std::count_if(words.begin(), words.begin() + 500, [&](const auto &word) { return std::regex_search(word, pattern); });
}

static void save(const std::map<std::string, int> &counts) {
    FILE *file = tmpfile();
    setvbuf(file, nullptr, _IOLBF, 0);
    for (const auto &[word, count] : counts)
        if (count > 1) fprintf(file, "%s %d\n", word.c_str(), count);
    fclose(file);
}

static void work(unsigned seed, double seconds) {
    std::mt19937 random(seed);
    for (timespec used{}; used.tv_sec + used.tv_nsec / 1e9 < seconds; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used)) {
        auto words = make_words(random);
        std::sort(words.begin(), words.end());
        std::map<std::string, int> counts{{"matches", static_cast<int>(count_matches(words))}};
        for (const auto &word : words) counts[word]++;
        save(counts);
    }
}

int main(int argc, char **argv) {
    const double seconds = argc > 1 ? atof(argv[1]) : 1;
    std::thread other(work, 1, seconds);
    work(2, seconds);
    other.join();
}
