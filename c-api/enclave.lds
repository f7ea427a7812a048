/* What the signer, the loader and the SDK's memory meter look up in an image. */
{
    global: enclave_entry; g_global_data; g_global_data_sim; g_peak_heap_used; g_peak_rsrv_mem_committed;
        fastsgx_standalone;
    local: *;
};
