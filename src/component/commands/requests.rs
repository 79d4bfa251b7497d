//! `forget` and `resend`. They write requests to the reroute topic, and each shard's owner carries them
//! out. Only the owner writes a shard's changelog, so no command can race a decision.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{OnProgress, StepProgress, inspect};
use crate::component::ClusterApi;
use crate::component::binding::{self, Meta, Stage, adoption};
use crate::component::transactions::{CommandWriter, REQUEST_ID_PREFIX};
use crate::engine::{Chunk, Fault, Layout, Offsets, Topic};
use crate::event::schema::SchemaSource;
use crate::gate::reroute::{Kind, Request};
use crate::gate::{NamedOrigin, Origin, output_refuses};
use crate::rule::{MAX_ID_BYTES, Rule, Scratch};

/// `resend` fetches records in one pass when their offsets are closer than this.
const MAX_GAP: i64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestStatus {
    Done,
    /// No gate is running. The next one to start carries the requests out.
    Queued,
}

pub struct ForgetResult {
    /// For each id, whether it had a live record.
    pub had_record: Vec<bool>,
    pub status: RequestStatus,
}

/// Makes the next event of each id proceed.
pub fn forget(
    cluster: &dyn ClusterApi,
    meta: Meta,
    ids: &[&[u8]],
    on_progress: OnProgress,
) -> Result<ForgetResult, Fault> {
    let (meta, layout) = prepare(cluster, meta)?;
    let entries = inspect::last_entries(cluster, &meta, ids, on_progress)?;
    let mut writer = request_writer(cluster, &layout)?;
    let now_ms = writer.producer.broker_time_ms()?;
    let is_live = |id| entries.get(id).is_some_and(|last| last.entry.stored().is_live_at(now_ms));

    // Ids without a record are forgotten too, since the gate may be about to commit one.
    let requests = (ids.iter().filter(|id| id.len() <= MAX_ID_BYTES))
        .flat_map(|id| meta.placement.homes(id, meta.shards).map(|shard| (shard, Request::forget(id))));
    let status = send(cluster, &layout, writer, requests, on_progress)?;
    Ok(ForgetResult { had_record: ids.iter().map(is_live).collect(), status })
}

/// Forwards these input records, whatever the state. Sends nothing unless every one can be forwarded.
pub fn resend(
    cluster: &dyn ClusterApi,
    meta: Meta,
    origins: &BTreeSet<Origin>,
    schemas: Option<Arc<dyn SchemaSource>>,
    on_progress: OnProgress,
) -> Result<RequestStatus, Fault> {
    let (meta, layout) = prepare(cluster, meta)?;
    let rule = Rule::compile(&meta.rule).map_err(Fault::Misconfigured)?.with_schemas(schemas);
    let records = fetch_input(cluster, &layout, origins)?;
    let mut writer = request_writer(cluster, &layout)?;
    let now_ms = writer.producer.broker_time_ms()?;
    let mut requests = Vec::new();
    for fetched in &records.fetched {
        let origin = Origin::new(&layout, fetched.partition, fetched.offset);
        let record = records.record(fetched);
        let unreadable = rule.read(&record, now_ms, &mut Scratch::default(), &mut Vec::new()).err();
        if let Some(invalid) = unreadable.or_else(|| output_refuses(&layout, &record, now_ms)) {
            let (origin, why) = (origin.named(&layout.input_names), invalid.message);
            return Err(Fault::Fatal(format!(
                "record {origin} cannot be forwarded, so nothing was sent: {why}"
            )));
        }
        requests.push((origin.partition % meta.shards, Request { kind: Kind::Resend, origin, record }));
    }
    send(cluster, &layout, writer, requests, on_progress)
}

fn fetch_input(
    cluster: &dyn ClusterApi,
    layout: &Layout,
    origins: &BTreeSet<Origin>,
) -> Result<Chunk, Fault> {
    let input = cluster.input_ranges()?;
    let range_of = |origin: &Origin| input.iter().find(|(it, _)| Some(*it) == origin.input_partition(layout));
    let is_near = |a: &&Origin, b: &&Origin| {
        a.stored_partition() == b.stored_partition() && b.offset - a.offset < MAX_GAP
    };
    let mut missing = origins.clone();
    let mut records = Chunk::default();
    for run in Vec::from_iter(origins).chunk_by(is_near) {
        let (first, last) = (run[0], run[run.len() - 1]);
        let Some((partition, held)) = range_of(first) else { continue };
        let range = first.offset.max(held.start)..last.offset.saturating_add(1).min(held.end);
        cluster.scan(&vec![(*partition, range)], |partition, offset, record| {
            if missing.remove(&Origin::new(layout, partition, offset)) {
                records.push(partition, offset, record);
            }
        })?;
    }
    let Some(origin) = missing.first() else { return Ok(records) };
    let hint = match (range_of(origin), origin.input_partition(layout)) {
        (Some((_, held)), _) => {
            format!("That partition holds offsets {held:?}, except aborted or compacted ones")
        }
        (None, Some(partition)) => {
            format!("The topic has {} partitions", layout.of(partition.topic).partitions)
        }
        (None, None) => "The topic is no longer an input".into(),
    };
    let NamedOrigin { topic, partition, offset, .. } = origin.named(&layout.input_names);
    Err(Fault::Fatal(format!("{topic} has no record at {partition}:{offset}, so nothing was sent. {hint}")))
}

/// Brings the binding up to date. Fails while a request could get lost: `adopt` would consume it and
/// forward nothing, and a reset may change the shard count.
pub(super) fn prepare(cluster: &dyn ClusterApi, meta: Meta) -> Result<(Meta, Layout), Fault> {
    let meta = meta.update(cluster, |meta| {
        let next_step = match meta.stage {
            Stage::Adopting { .. } | Stage::Starting { adopting: Some(_), .. } => "finish `dedup-gate adopt`",
            Stage::Resetting { .. } => "finish `dedup-gate reset`",
            // Until a gate has started, `adopt --finish` may have to run again.
            _ if adoption::awaiting_run(cluster, meta)?.is_some_and(|adopted| !adopted.has_started) => {
                "start the gate after `dedup-gate adopt`"
            }
            Stage::Starting { .. } | Stage::Cleared | Stage::Running => {
                return binding::check_and_rebind(cluster, meta);
            }
        };
        Err(Fault::Fatal(format!("nothing was sent: {next_step} first")))
    })?;
    binding::verified_layout(cluster, &meta).map(|layout| (meta, layout))
}

fn request_writer<'a>(cluster: &'a dyn ClusterApi, layout: &Layout) -> Result<CommandWriter<'a>, Fault> {
    let id = format!("{REQUEST_ID_PREFIX}{}", cluster.new_uuid());
    CommandWriter::new(cluster, layout, &id, cluster.names().group())
}

/// Writes each request to its shard, all in one transaction, and waits for the gate.
fn send<'a>(
    cluster: &dyn ClusterApi,
    layout: &Layout,
    mut writer: CommandWriter,
    requests: impl IntoIterator<Item = (u32, Request<'a>)>,
    on_progress: OnProgress,
) -> Result<RequestStatus, Fault> {
    let mut buffer = Vec::new();
    for (shard, request) in requests {
        let record = request.encode(&mut buffer);
        if !layout.of(Topic::Reroute).fits(&record) {
            return Err(Fault::Fatal(format!(
                "a request is too large, so nothing was sent. Raise max.message.bytes of {}",
                cluster.names().topic(Topic::Reroute)
            )));
        }
        writer.batch.write(Topic::Reroute, shard, &record);
    }
    writer.commit_and_close().map_err(|fault| {
        Fault::Kafka(format!(
            "{fault}. The request was sent whole or not at all. Once a gate has run, `dedup-gate inspect` tells which"
        ))
    })?;
    await_gate(cluster, layout.shards, on_progress)
}

/// Waits until the gate has carried out every request sent so far, or until no gate is running.
pub(super) fn await_gate(
    cluster: &dyn ClusterApi,
    shards: u32,
    on_progress: OnProgress,
) -> Result<RequestStatus, Fault> {
    let group = cluster.names().group();
    let partitions = Topic::Reroute.partitions(shards);
    let status = |ends: &Offsets| {
        // A busy gate's offsets are hardly ever stable, so this goes by the last committed ones.
        let committed = cluster.committed(&group, &partitions)?;
        let lags = ends.iter().map(|(partition, end)| end - committed.get(partition).unwrap_or(&0));
        let count = lags.map(|lag| lag.max(0) as u64).sum();
        if count == 0 {
            return Ok(Some(RequestStatus::Done));
        }
        on_progress(StepProgress { step: "Waiting for the gate, requests left:", count, total: None });
        Ok((cluster.member_count(&group)? == 0).then_some(RequestStatus::Queued))
    };
    // Two rounds, since the first owner reroutes a record whose id belongs to another shard.
    for _ in 0..2 {
        let round = cluster
            .high_watermarks(&partitions)
            .and_then(|ends| cluster.poll(Duration::MAX, || status(&ends)));
        let round = round.map_err(|fault| {
            Fault::Fatal(format!(
                "the request is queued, so do not repeat it. Only the wait for the gate failed: {fault}"
            ))
        })?;
        if round != Some(RequestStatus::Done) {
            return Ok(RequestStatus::Queued);
        }
    }
    Ok(RequestStatus::Done)
}
