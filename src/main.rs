// It also replaces C's malloc, which librdkafka calls several times for each record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    dedup_gate::kafka::exit(dedup_gate::cli::main())
}
