use std::process::ExitCode;

// It also replaces C's malloc, which librdkafka calls several times for each record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    dedup_gate::cli::main()
}
