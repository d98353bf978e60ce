// Runs `prepare` alone, then three threads with awkward names. Each phase lasts a fixed CPU time,
// so its share of the samples does not depend on the machine or its load.

#include <pthread.h>
#include <time.h>

#include <thread>
#include <vector>

static double cpu_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

template <typename Number> [[gnu::always_inline]] inline Number mix(Number state, int step) {
    return state * 31 + step;
}

template <typename Number> [[gnu::noipa]] Number churn(double seconds) {
    volatile Number state = 1;
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        for (int step = 0; step < 200000; step++) state = mix<Number>(state, step);
    }
    return state;
}

[[gnu::noipa]] unsigned long prepare() { return churn<unsigned long>(0.3) + 1; }

[[gnu::noipa]] unsigned work(const char *name) {
    pthread_setname_np(pthread_self(), name);
    return churn<unsigned>(0.1) + 1;
}

int main() {
    prepare();
    std::vector<std::thread> threads;
    for (const char *name : {"worker 0", "a;</script>", "\033[31mred"}) threads.emplace_back(work, name);
    for (auto &thread : threads) thread.join();
}
