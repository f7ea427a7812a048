/* The enclave as it was before FastSGX: a running total behind one ECALL. */

#include <sgx_spinlock.h>

#include "enclave_t.h"

static sgx_spinlock_t lock = SGX_SPINLOCK_INITIALIZER;
static uint64_t total;

/* Adds to the total, and gives the new one. Any thread may call it. */
uint64_t total_add(uint64_t amount)
{
    sgx_spin_lock(&lock);
    total += amount;
    uint64_t result = total;
    sgx_spin_unlock(&lock);
    return result;
}

uint64_t ecall_add(uint64_t amount)
{
    return total_add(amount);
}
