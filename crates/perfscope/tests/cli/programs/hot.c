// Two threads that each spend MILLISECONDS of CPU in spin(). The second has a name with an escape code.
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

static long milliseconds;
static volatile long total;

__attribute__((noinline)) void spin(long rounds) {
    for (long round = 0; round < rounds; round++) total += round * round;
}

static int has_time_left(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds;
}

static void *second(void *unused) {
    prctl(PR_SET_NAME, "\033[31m</b>;");
    while (has_time_left()) spin(200000);
    return unused;
}

int main(int argc, char **argv) {
    milliseconds = argc > 1 ? atol(argv[1]) : 100;
    pthread_t thread;
    pthread_create(&thread, NULL, second, NULL);
    while (has_time_left()) spin(200000);
    return pthread_join(thread, NULL);
}
