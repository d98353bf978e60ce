// Leaves functions in every way but by returning. Each `after_` function must be called straight from its case.
#include <csetjmp>

#define KEEP extern "C" __attribute__((noipa))

static jmp_buf home;
static volatile int sink;

KEEP void after_tail_call() { sink++; }
KEEP void after_longjmp() { sink++; }
KEEP void after_exception() { sink++; }
KEEP void while_unwinding() { sink++; }

KEEP void tail_callee() { sink++; }
KEEP void tail_caller() { sink++, tail_callee(); }
KEEP void tail_calls() { tail_caller(), after_tail_call(), sink++; }

KEEP void dive_and_jump(int depth) {
    if (depth == 0) longjmp(home, 1);
    dive_and_jump(depth - 1), sink++;
}
KEEP void jumps() {
    if (!setjmp(home)) dive_and_jump(5);
    after_longjmp(), sink++;
}

struct Guard {
    __attribute__((always_inline)) ~Guard() { while_unwinding(); }
};
KEEP void dive_and_throw(int depth) {
    if (depth == 0) throw 1;
    dive_and_throw(depth - 1), sink++;
}
KEEP void guarded() {
    Guard guard;
    dive_and_throw(5);
}
KEEP void throws() {
    try {
        guarded();
    } catch (int) {
    }
    after_exception(), sink++;
}

int main() {
    for (int round = 0; round < 2; round++) tail_calls(), jumps(), throws();
}
