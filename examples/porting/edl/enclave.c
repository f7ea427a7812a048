#include <sgx_lfence.h>
#include <sgx_spinlock.h>
#include <stdio.h>
#include <string.h>

#include "notes_t.h"

enum { MAX_NOTES = 16, MAX_LEN = 63 };

/* A call that falls back runs beside the worker's, so even one worker needs the lock. */
static sgx_spinlock_t lock = SGX_SPINLOCK_INITIALIZER;
static char notes[MAX_NOTES][MAX_LEN + 1];
static uint32_t count;

int add_note(const char *text) {
    if (text == NULL || strlen(text) > MAX_LEN) {
        return -1;
    }
    sgx_spin_lock(&lock);
    int number = count < MAX_NOTES ? (int)count++ : -1;
    if (number >= 0) {
        strncpy(notes[number], text, MAX_LEN);
    }
    sgx_spin_unlock(&lock);

    if (number >= 0) {
        char line[32];
        snprintf(line, sizeof line, "added note %d", number);
        log_line(line);
    }
    return number;
}

/* A note never changes once it is counted. */
int read_note(uint32_t number, char *text, size_t len) {
    if (text == NULL || number >= count_notes()) {
        return -1;
    }
    sgx_lfence();
    size_t note_len = strlen(notes[number]);
    if (note_len >= len) {
        return -1;
    }
    memcpy(text, notes[number], note_len + 1);
    return (int)note_len;
}

uint32_t count_notes(void) {
    sgx_spin_lock(&lock);
    uint32_t counted = count;
    sgx_spin_unlock(&lock);
    return counted;
}
