{ global: enclave_entry; g_global_data*; g_peak_*; local: *; };
