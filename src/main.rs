// It also replaces C's malloc, which librdkafka calls several times for each record. Its huge
// pages are off, since they would add some 60 MiB that no budget covers.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    dedup_gate::kafka::exit(dedup_gate::cli::main())
}
