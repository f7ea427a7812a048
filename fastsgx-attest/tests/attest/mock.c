/* A mock of libsgx_dcap_ql and libsgx_dcap_quoteverify. It answers from the files in $MOCK_DCAP, and
 * fails as Intel's do when one is missing. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    INVALID_PARAMETER = 0xe002,
    NOT_INITIALIZED = 0xe00f,
    INVALID_REPORT = 0xe015,
    NETWORK_ERROR = 0xe019,
};

struct collateral {
    uint32_t version, tee_type;
    struct {
        char *bytes;
        uint32_t len;
    } parts[7];
};

static int has_given_target;

/* Reads a file, and counts a zero byte after it, as Intel's quote provider does. */
static char *slurp(const char *name, uint32_t *len) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("MOCK_DCAP"), name);
    FILE *file = fopen(path, "rb");
    if (!file) {
        return NULL;
    }
    char *bytes = calloc(1, 1 << 16);
    *len = fread(bytes, 1, (1 << 16) - 1, file) + 1;
    fclose(file);
    return bytes;
}

uint32_t sgx_qe_get_target_info(uint8_t *target) {
    memset(target, 0x5a, 512);
    has_given_target = 1;
    return 0;
}

uint32_t sgx_qe_get_quote_size(uint32_t *len) {
    free(slurp("quote", len));
    *len -= 1;
    return has_given_target ? 0 : NOT_INITIALIZED;
}

uint32_t sgx_qe_get_quote(const uint8_t *report, uint32_t room, uint8_t *quote) {
    uint32_t len;
    char *real = slurp("quote", &len);
    uint32_t status = room != len - 1 ? INVALID_PARAMETER : memcmp(report, real + 48, 384) ? INVALID_REPORT : 0;
    if (status == 0) {
        memcpy(quote, real, room);
    }
    free(real);
    return status;
}

uint32_t tee_qv_free_collateral(struct collateral *collateral) {
    for (int part = 0; part < 7; part++) {
        if (collateral->parts[part].bytes) {
            memset(collateral->parts[part].bytes, 0, collateral->parts[part].len);
        }
        free(collateral->parts[part].bytes);
    }
    free(collateral);
    return 0;
}

uint32_t tee_qv_get_collateral(const uint8_t *quote, uint32_t len, struct collateral **out, uint32_t *size) {
    static const char *const names[7] = {
        "pck_crl_issuer_chain", "root_ca_crl", "pck_crl", "tcb_info_issuer_chain",
        "tcb_info", "qe_identity_issuer_chain", "qe_identity",
    };
    if (!quote || len < 1020 || !out || *out || !size) {
        return INVALID_PARAMETER;
    }
    struct collateral *collateral = calloc(1, sizeof *collateral);
    collateral->version = 4;
    *size = sizeof *collateral;
    for (int part = 0; part < 7; part++) {
        if (!(collateral->parts[part].bytes = slurp(names[part], &collateral->parts[part].len))) {
            tee_qv_free_collateral(collateral);
            return NETWORK_ERROR;
        }
        *size += collateral->parts[part].len;
    }
    *out = collateral;
    return 0;
}
