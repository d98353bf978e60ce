// `faults PAGES [wait]` faults on that many pages in each of two threads, with a call of `touch` for each.
// With `wait`, the threads exist first, and start when a line comes in.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static long pages;
static pthread_barrier_t start;

__attribute__((noinline)) void touch(volatile char *page) { *page = 1; }

static void *work(void *unused) {
    long size = sysconf(_SC_PAGESIZE);
    char *memory = mmap(0, pages * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * size, MADV_NOHUGEPAGE);
    pthread_barrier_wait(&start);
    for (long page = 0; page < pages; page++) touch(memory + page * size);
    // The kernel can drop a uprobe from a process when one of its threads ends, so both finish first.
    pthread_barrier_wait(&start);
    return unused;
}

int main(int count, char **words) {
    pthread_t other;
    pages = atol(words[1]);
    pthread_barrier_init(&start, 0, 2);
    pthread_create(&other, 0, work, 0);
    if (count > 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    work(0);
    return pthread_join(other, 0);
}
