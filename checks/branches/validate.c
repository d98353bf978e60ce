// validate TEXT... checks each text and tries to open it. `wait` pauses until standard input ends;
// `threads` checks a bad text 5000 times in each of two threads.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static volatile int digits;

static inline __attribute__((always_inline)) int is_digit(char c) {
    if (c < '0' || c > '9') return 0; // the inlined test
    digits++;
    return 1;
}

__attribute__((noipa)) int validate(const char *text) {
    if (!*text) return -ENOENT;
    for (; *text; text++)
        if (!is_digit(*text)) return -EINVAL;
    return 0;
}

__attribute__((noipa)) int handle(const char *text) {
    int result = validate(text); // the call
    digits = 0;
    return result;
}

static void *repeat(void *text) {
    for (int i = 0; i < 5000; i++) handle(text);
    return 0;
}

int main(int count, char **texts) {
    for (int i = 1; i < count; i++) {
        char byte;
        pthread_t other;
        if (!strcmp(texts[i], "wait")) {
            while (read(0, &byte, 1) > 0) {}
        } else if (!strcmp(texts[i], "threads")) {
            pthread_create(&other, 0, repeat, "x");
            repeat("x");
            pthread_join(other, 0);
        } else {
            handle(texts[i]);
            close(open(texts[i], O_RDONLY));
        }
    }
    return 0;
}
