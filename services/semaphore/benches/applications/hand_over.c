/* Two processes hand a turn back and forth through two semaphores, as many times as the argument
 * says. Prints the hand-overs a second. */

#include <err.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* These come first and are not timed, so that both processes have attached. */
enum { WARM_UP = 100 };

static struct {
    sem_t turns[2];
    volatile long next;
} *table;

static void must(int result, const char *call) {
    if (result != 0) {
        err(1, "%s", call);
    }
}

static void play(int player, long from, long to) {
    for (long turn = from + player; turn < to; turn += 2) {
        must(sem_wait(&table->turns[player]), "sem_wait");
        if (table->next++ != turn) {
            errx(1, "turn %ld came out of order", turn);
        }
        must(sem_post(&table->turns[!player]), "sem_post");
    }
}

static double seconds(void) {
    struct timespec now;
    must(clock_gettime(CLOCK_MONOTONIC, &now), "clock_gettime");
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    long timed = count == 2 ? atol(arguments[1]) : 0;
    if (timed <= 0 || timed % 2 != 0) {
        errx(2, "give an even number of hand-overs");
    }
    table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(table == MAP_FAILED, "mmap");
    must(sem_init(&table->turns[0], 1, 1), "sem_init");
    must(sem_init(&table->turns[1], 1, 0), "sem_init");

    pid_t child = fork();
    must(child < 0, "fork");
    if (child == 0) {
        play(1, 0, WARM_UP + timed);
        return 0;
    }
    play(0, 0, WARM_UP);
    double start = seconds();
    play(0, WARM_UP, WARM_UP + timed);
    double elapsed = seconds() - start;

    int status;
    if (waitpid(child, &status, 0) != child || status != 0 || table->next != WARM_UP + timed) {
        errx(1, "the second process did not take all its turns");
    }
    must(sem_destroy(&table->turns[0]), "sem_destroy");
    must(sem_destroy(&table->turns[1]), "sem_destroy");
    printf("rate %f\n", timed / elapsed);
}
