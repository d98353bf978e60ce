// A workload whose samples can be counted exactly: for each number on standard input, a new thread takes
// that many page faults at one address, and "done" is printed.

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#define PAGE ((volatile char *)0x70000000)

static void *take_faults(void *count) {
    for (long left = (long)count; left > 0; left--) {
        *PAGE = 1;
        madvise((void *)PAGE, 1, MADV_DONTNEED);
    }
    return NULL;
}

int main(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap((void *)PAGE, 1, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) return 1;
    for (long count; scanf("%ld", &count) == 1;) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, take_faults, (void *)count) || pthread_join(thread, NULL)) return 1;
        puts("done");
        fflush(stdout);
    }
}
