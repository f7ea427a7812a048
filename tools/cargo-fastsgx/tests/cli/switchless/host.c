/* Stands in for the untrusted runtime, around the untrusted archive and another Rust library.
 * NUMBER is the type of the settings. */

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

bool catches(void);

struct config {
    NUMBER pool, uworkers, tworkers, before_fallback, before_sleep;
    void (*callbacks[4])(int kind);
};

static struct hooks {
    int (*init)(uint64_t enclave, const struct config *config, void **session);
    void *ecall;
    int (*destroy)(void *session);
    void *on_ocall, *on_first_ecall;
} hooks;

static _Atomic int ended[2];

void sgx_set_switchless_itf(const struct hooks *given) {
    hooks = *given;
}

/* To these three, the enclave does not exist. */
int sgx_get_target_info(void) {
    return 0x2002;
}

int sl_init_switchless(void) {
    return 0x2002;
}

int sl_run_switchless_tworker(void) {
    return 0x2002;
}

static void on_exit_event(int kind) {
    ended[kind]++;
}

int main(void) {
    /* The second one is there to be read by a library that expects wider settings. */
    static const struct config configs[2] = {{0, 2, 3, 100, 0, {[3] = on_exit_event}}};
    void *session;
    if (hooks.init(1, configs, &session) != 0 || hooks.destroy(session) != 0 || !catches()) {
        return 1;
    }
    printf("%d untrusted, %d trusted\n", ended[0], ended[1]);
    return 0;
}
