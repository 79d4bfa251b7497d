use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::stored::VALUE_BYTES;
use super::*;
use crate::rule::{IdHash, Stored};

/// Generations of a few hundred records, so that the disk is in constant use.
fn open(path: &Path, origin: &str) -> Store {
    let mut store = Store::new(path.join("db"), 128 << 10, Duration::from_secs(4), VALUE_BYTES);
    store.open(origin).unwrap();
    store
}

fn key(shard: u32, id: u32) -> Key {
    Key::new(shard, IdHash::of(&id.to_le_bytes()))
}

fn record(version: i64) -> Value {
    Value::from(&Stored::new(Some(&[1; 32]), version.into(), 10_000))
}

fn get(store: &Store, keys: &[Key]) -> Result<Vec<Option<Value>>, StoreError> {
    let mut found = Vec::new();
    store.get_many(keys, &mut found).map(|()| found)
}

fn filled(path: &Path) -> (Store, Vec<Key>) {
    let (mut store, keys) = (open(path, "origin"), Vec::from_iter((0..3000).map(|id| key(0, id))));
    keys.iter().for_each(|&key| store.put(key, &record(1)).unwrap());
    store.advance(0, 3000);
    store.checkpoint().unwrap();
    (store, keys)
}

#[test]
fn replaying_from_its_position_makes_it_whole_after_any_crash_or_wipe() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut changelogs: [Vec<Key>; 3] = Default::default();
    let (mut model, mut store, mut replayed) = (BTreeMap::new(), open(dir.path(), "origin"), 0);
    for _ in 0..60 {
        let shard = random.u32(..3);
        for _ in 0..random.usize(..900) {
            let (key, changelog) = (key(shard, random.u32(..2000)), &mut changelogs[shard as usize]);
            model.insert(key, record(changelog.len() as i64));
            changelog.push(key);
        }
        match random.u8(..8) {
            0 | 1 => store.close(&StoreError::Io("crash".into())),
            2 => {
                store.wipe(shard).unwrap();
                let keys = Vec::from_iter((0..2000).map(|id| key(shard, id)));
                assert!(get(&store, &keys).unwrap().iter().all(Option::is_none));
            }
            _ => {}
        }
        store.open("origin").unwrap();
        for (shard, changelog) in (0..).zip(&changelogs) {
            for offset in store.position(shard).unwrap_or(0)..changelog.len() as i64 {
                store.put(changelog[offset as usize], &record(offset)).unwrap();
                store.advance(shard, offset + 1);
                replayed += 1;
            }
        }
        let keys = Vec::from_iter((0..500).map(|_| key(random.u32(..3), random.u32(..2500))));
        assert_eq!(
            get(&store, &keys).unwrap(),
            Vec::from_iter(keys.iter().map(|key| model.get(key).cloned()))
        );
    }
    assert!(replayed < 3 * changelogs.iter().map(Vec::len).sum::<usize>(), "a crash costs only the tail");
}

#[test]
fn a_checkpoint_survives_and_another_origin_starts_empty() {
    let dir = tempfile::tempdir().unwrap();
    let (_, keys) = filled(dir.path());
    for (origin, position, stored) in [("origin", Some(3000), Some(record(1))), ("another", None, None)] {
        let store = open(dir.path(), origin);
        assert_eq!((store.position(0), get(&store, &keys).unwrap()), (position, vec![stored; 3000]));
    }
}

#[test]
fn damaged_files_never_give_a_wrong_answer_and_are_replaced() {
    let damages: [fn(&Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, b"cut").unwrap(),
        |file| {
            let mut bytes = fs::read(file).unwrap();
            bytes[100] ^= 1;
            fs::write(file, bytes).unwrap();
        },
    ];
    for damage in damages {
        let dir = tempfile::tempdir().unwrap();
        let (_, keys) = filled(dir.path());
        let files = fs::read_dir(dir.path().join("db")).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|file| file.extension().is_some_and(|end| end == "sst")).for_each(|file| damage(&file));
        let mut store = open(dir.path(), "origin");
        if let Err(error) = get(&store, &keys) {
            store.close(&error);
            store.open("origin").unwrap();
        }
        assert_eq!((store.position(0), get(&store, &keys).unwrap()), (None, vec![None; 3000]));
    }
}

#[test]
fn expired_records_leave_the_disk_without_any_new_writes() {
    let dir = tempfile::tempdir().unwrap();
    let (mut store, _) = filled(dir.path());
    let lasting = Value::from(&Stored::new(None, 2, 99_000));
    store.put(key(1, 1), &lasting).unwrap();
    store.checkpoint().unwrap();
    assert!(store.maintain(Some(9_000)).unwrap().bytes > 3000 * 50);
    let deadline = Instant::now() + Duration::from_secs(60);
    while store.maintain(Some(10_000)).unwrap().bytes > 3000 * 5 {
        assert!(Instant::now() < deadline, "the disk was not freed");
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(store);
    let store = open(dir.path(), "origin");
    assert_eq!((store.position(0), get(&store, &[key(1, 1)]).unwrap()), (Some(3000), vec![Some(lasting)]));
}

#[test]
fn a_leftover_name_of_an_ingested_file_is_not_written_through() {
    let dir = tempfile::tempdir().unwrap();
    let keys = filled(dir.path()).1;
    let files = fs::read_dir(dir.path().join("db")).unwrap().map(|file| file.unwrap().path());
    let table = files.filter(|path| path.extension().is_some_and(|it| it == "sst")).max().unwrap();
    let (held, before) = (fs::File::open(&table).unwrap(), fs::read(&table).unwrap());
    fs::hard_link(table, dir.path().join("db/incoming")).unwrap();
    let mut store = open(dir.path(), "origin");
    store.put(key(1, 1), &record(2)).unwrap();
    store.checkpoint().unwrap();
    let mut after = Vec::new();
    std::io::Read::read_to_end(&mut &held, &mut after).unwrap();
    assert!(after == before, "a live table was overwritten");
    assert_eq!(get(&store, &keys).unwrap(), vec![Some(record(1)); 3000]);
}

#[test]
fn wide_values_come_back_whole_and_short_ones_padded() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::new(dir.path().join("db"), 128 << 10, Duration::from_secs(4), 100);
    store.open("origin").unwrap();
    let wide = |id: u32| Value::new(&[id as u8 | 1; 100]);
    let keys = Vec::from_iter((0..3000).map(|id| key(0, id)));
    (0..).zip(&keys).for_each(|(id, &key)| store.put(key, &wide(id)).unwrap());
    assert_eq!(get(&store, &keys).unwrap(), Vec::from_iter((0..3000).map(|id| Some(wide(id)))));
    store.put(keys[2999], &record(1)).unwrap();
    let padded = Value::new(&[&[0; 68], record(1).bytes()].concat());
    assert_eq!(get(&store, &keys[2999..]).unwrap(), [Some(padded)]);
    assert!(store.put(keys[0], &Value::new(&[0; 101])).is_err());
}

#[test]
fn a_directory_takes_one_process_and_keeps_its_instance_name() {
    let dir = tempfile::tempdir().unwrap();
    let first = StateDir::lock(dir.path()).unwrap();
    assert!(StateDir::lock(dir.path()).unwrap_err().contains("in use by another"));
    let instance = first.instance();
    drop(first);
    assert_eq!(StateDir::lock(dir.path()).unwrap().instance(), instance);
}
