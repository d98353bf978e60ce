// Spends its time in templates, lambdas, libstdc++, libc, the vDSO and the kernel.
#include <algorithm>
#include <cstring>
#include <ctime>
#include <map>
#include <sstream>
#include <unistd.h>
#include <vector>

template <unsigned N, class... Unused> __attribute__((noinline)) long spin(long rounds) {
    volatile long sum = 0;
    auto add = [&](long i) __attribute__((noinline)) { sum += i * N; };
    for (long i = 0; i < rounds; i++) add(i);
    return sum;
}

int main() {
    for (int round = 0; round < 40; round++) {
        spin<3>(100000);
        std::vector<int> numbers;
        std::map<std::string, int> seen;
        for (int i = 0; i < 2000; i++) {
            std::stringstream stream;
            int number;
            stream << i * 7919 % 1000;
            stream >> number;
            timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            numbers.push_back(number + access("/", F_OK) + seen[stream.str()]++);
        }
        std::sort(numbers.begin(), numbers.end(), [](int a, int b) { return a > b; });
    }
}
