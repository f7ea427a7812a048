//! The lock-free queues, allocator and Worker that every FastSGX domain runs.
