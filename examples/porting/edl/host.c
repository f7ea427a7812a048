#include <err.h>
#include <stdio.h>
#include <string.h>

#include <sgx_urts.h>
#include <sgx_uswitchless.h>

#include "notes_u.h"

static const char *const NOTES[] = {"buy milk", "water the plants"};

void log_line(const char *line) {
    printf("enclave: %s\n", line);
}

static void check(sgx_status_t status, const char *action) {
    if (status != SGX_SUCCESS) {
        errx(1, "cannot %s: SGX status %#x", action, status);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        errx(2, "usage: host IMAGE");
    }
    sgx_uswitchless_config_t config = SGX_USWITCHLESS_CONFIG_INITIALIZER;
    const void *features[32] = {[SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX] = &config};
    sgx_enclave_id_t enclave;
    check(sgx_create_enclave_ex(argv[1], 1, NULL, NULL, &enclave, NULL,
                                SGX_CREATE_ENCLAVE_EX_SWITCHLESS, features),
          "create the enclave");

    for (int at = 0; at < 2; at++) {
        int number, len;
        char text[64];
        check(add_note(enclave, &number, NOTES[at]), "add a note");
        check(read_note(enclave, &len, number, text, sizeof text), "read a note");
        if (len < 0 || strcmp(text, NOTES[at]) != 0) {
            errx(1, "note %d came back changed", number);
        }
        printf("note %d: %s\n", number, text);
    }
    uint32_t count;
    check(count_notes(enclave, &count), "count the notes");
    printf("%u notes\n", count);

    check(sgx_destroy_enclave(enclave), "destroy the enclave");
    return count != 2;
}
