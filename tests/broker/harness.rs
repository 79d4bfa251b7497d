//! The checks can fail: the checker reports each kind of wrong output, and the reader sees what it should.

use crate::support::{Cluster, Event, Evidence, Isolation, Model, Record, Seen, Verdict, Workload, unique};

/// Lays events out as a topic would, and sorts them as the checker needs.
fn topic(records: impl IntoIterator<Item = (u32, Event)>) -> Vec<Seen> {
    let seen = |((partition, event), offset)| Seen { event, partition, offset, key_checksum: 0, checksum: 0 };
    let mut topic: Vec<_> = records.into_iter().zip(0..).map(seen).collect();
    topic.sort_by_key(|seen| (seen.event.id, seen.partition));
    topic
}

fn partition(events: &[Event]) -> Vec<Seen> {
    topic(events.iter().map(|&event| (0, event)))
}

fn judge(input: &[Seen], output: &[Event]) -> Verdict {
    Evidence { input, output: &partition(output), ..Evidence::default() }.verdict()
}

/// A first version, its retry, a second version and a late event.
fn story() -> [Event; 4] {
    [Event::new(1, 10, 1), Event::new(1, 11, 1), Event::new(1, 20, 2), Event::new(1, 15, 3)]
}

#[test]
fn checker_reports_lost_events() {
    let events @ [first, _, second, _] = story();
    assert!(judge(&partition(&events), &[first, second]).is_exact());
    assert!(judge(&partition(&events), &[first]).lost.contains(&second));
    assert!(judge(&partition(&events), &[second]).lost.contains(&first));
}

#[test]
fn checker_reports_duplicated_events() {
    let events @ [first, retry, second, _] = story();
    assert_eq!(judge(&partition(&events), &[first, first, second]).duplicated, [first]);
    assert_eq!(judge(&partition(&events), &[first, retry, second]).duplicated, [retry]);
}

#[test]
fn checker_reports_reordered_events() {
    let events @ [first, _, second, late] = story();
    assert_eq!(judge(&partition(&events), &[second, first]).reordered, [first]);
    assert_eq!(judge(&partition(&events), &[first, second, late]).reordered, [late]);
    assert_eq!(judge(&partition(&events), &[first, late, second]).reordered, [second]);
}

#[test]
fn checker_reports_a_drop_that_is_kept_nowhere_or_twice() {
    let [first, retry, second, late] = story();
    let broken = Event::broken(1);
    let (input, output) = (partition(&[first, retry, second, late, broken]), partition(&[first, second]));
    let with_kept = |kept: &[Event]| {
        Evidence { input: &input, output: &output, kept: Some(&partition(kept)), keys_may_change: false }
            .verdict()
    };
    assert!(with_kept(&[late, broken]).is_exact());
    assert_eq!(with_kept(&[]).lost, [late, broken]);
    assert_eq!(with_kept(&[late, late, broken, second]).duplicated, [late, second]);
}

#[test]
fn checker_reports_an_event_overtaken_by_another_id() {
    let (early, late) = (Event::new(1, 1, 1), Event::new(2, 1, 1));
    let (input, output) = (partition(&[early, late]), partition(&[late, early]));
    assert_eq!(Evidence { input: &input, output: &output, ..Evidence::default() }.overtaken(), [early]);
    assert_eq!(Evidence { input: &input, output: &input, ..Evidence::default() }.overtaken(), []);
}

fn outputs_of_every_interleaving(left: &[Event], right: &[Event], order: &[Event]) -> Vec<Vec<Event>> {
    if left.is_empty() || right.is_empty() {
        let mut model = Model::default();
        return vec![
            [order, left, right].concat().into_iter().filter(|&e| model.decide(e).proceeds()).collect(),
        ];
    }
    let mut outputs = outputs_of_every_interleaving(&left[1..], right, &[order, &left[..1]].concat());
    outputs.extend(outputs_of_every_interleaving(left, &right[1..], &[order, &right[..1]].concat()));
    outputs
}

#[test]
fn checker_accepts_exactly_the_outputs_that_some_interleaving_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let events: Vec<_> = (0..6).map(|_| Event::new(1, random.u32(..6), random.u32(1..4))).collect();
        let input = topic(events.iter().zip(0..).map(|(&event, index)| (index / 3, event)));
        let right = outputs_of_every_interleaving(&events[..3], &events[3..], &[]);
        for subset in 0..1 << events.len() {
            let mut output: Vec<_> =
                (0..6).filter(|index| subset >> index & 1 == 1).map(|i| events[i]).collect();
            output.sort_by_key(|event| event.time);
            assert_eq!(
                judge(&input, &output).is_exact(),
                right.contains(&output),
                "{events:?} -> {output:?}"
            );
        }
    }
}

#[test]
fn checker_reports_altered_records_on_a_broker() {
    let cluster = Cluster::shared();
    let written = |records: Vec<Record>| {
        let name = unique("checked");
        cluster.create_topic(&name, 1, &[]);
        cluster.produce(&name, records);
        cluster.seen(&name, Isolation::Committed)
    };
    let record = |id| Event::new(id, 1, 1).record().with_timestamp(1000);
    let sent: Vec<_> = (0..5).map(record).collect();
    let mut changed = sent.clone();
    changed[1].key = None;
    changed[2].value.as_mut().unwrap().push(b' ');
    changed[3].headers.push(("added".into(), None));
    changed[4].timestamp = Some(1001);
    changed.push(record(5));
    let verdict =
        Evidence { input: &written(sent), output: &written(changed), ..Evidence::default() }.verdict();
    assert_eq!(verdict.altered.iter().map(|event| event.id).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
}

#[test]
fn only_an_uncommitted_read_shows_aborted_records() {
    let (cluster, name) = (Cluster::shared(), unique("aborted"));
    cluster.create_topic(&name, 3, &[]);
    let open = |count| {
        let writer = cluster.writer(&[("transactional.id", &name)]);
        writer.send_all(&name, Workload::standard(1).take(count).map(Event::record));
        writer
    };
    open(10).commit();
    open(5).abort();
    assert_eq!((cluster.read(&name).len(), cluster.read_uncommitted(&name).len()), (10, 15));
}
