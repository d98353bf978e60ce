// Loops, calls, an inlined call and an indirect one: something of each for a compiler's profile.
#include <stdio.h>
#include <stdlib.h>

static inline long step(long n) { return n % 2 ? 3 * n + 1 : n / 2; }

__attribute__((noinline)) static long length(long n) {
    long steps = 0;
    for (; n != 1; steps++) n = step(n);
    return steps;
}

__attribute__((noinline)) static long digits(long n) { return n < 10 ? 1 : 1 + digits(n / 10); }

int main(int count, char **words) {
    long (*volatile measures[])(long) = {length, digits, length};
    long total = 0, last = atol(words[1]);
    for (long n = 1; n <= last; n++) total += measures[n % 3](n);
    printf("%ld\n", total);
}
