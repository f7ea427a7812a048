/* Passes one token through a named semaphore. */

#include <fcntl.h>
#include <semaphore.h>

int main(void) {
    sem_t *semaphore = sem_open("/fastsgx-package-test", O_CREAT, 0600, 0);
    return semaphore == SEM_FAILED || sem_unlink("/fastsgx-package-test") != 0 ||
           sem_post(semaphore) != 0 || sem_wait(semaphore) != 0;
}
