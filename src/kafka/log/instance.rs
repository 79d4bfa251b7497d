//! An instance's name in Kafka. It is in its transactional id and in its group member's client id, so
//! the group tells whose transactions still have an owner.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::Fault;
use crate::kafka::Cluster;

/// One process on one state directory.
pub struct Instance {
    /// The same for every process on that directory, or on a copy of it.
    pub(crate) name: String,
    /// The start time and process id, which order the processes of one name.
    start: String,
    duplicate: Mutex<Duplicate>,
}

/// An earlier process with the same name, in the group.
#[derive(Clone, Copy)]
enum Duplicate {
    Unknown,
    SeenSince(Instant),
    Absent,
}

/// Starts the client id of every process with this name.
pub(crate) fn client_id_prefix(name: &str) -> String {
    format!("dedup-gate-{name}-")
}

impl Instance {
    /// The name under which `adopt` learns.
    pub const ADOPTER: &str = "adopt";

    pub fn new(name: String, started_ms: i64) -> Self {
        Self {
            name,
            start: format!("{started_ms:014}-{}", std::process::id()),
            duplicate: Mutex::new(Duplicate::Unknown),
        }
    }

    pub(crate) fn client_id(&self) -> String {
        client_id_prefix(&self.name) + &self.start
    }

    /// Two processes with one transactional id would fence each other for ever, so the later one
    /// gives up. An earlier one that is dead leaves the group within a session.
    pub(crate) fn check_is_unique(&self, cluster: &Cluster) -> Result<(), Fault> {
        let mut duplicate = self.duplicate.lock();
        let seen_since = match *duplicate {
            Duplicate::Absent => return Ok(()),
            Duplicate::SeenSince(since) => since,
            Duplicate::Unknown => Instant::now(),
        };
        // A broker that is down must not keep the gate from starting. Two such processes only slow each other.
        let (members, prefix) =
            (cluster.members(&cluster.names.group()).unwrap_or_default(), client_id_prefix(&self.name));
        if !members
            .iter()
            .any(|member| member.strip_prefix(&prefix).is_some_and(|other| *other < *self.start))
        {
            *duplicate = Duplicate::Absent;
            return Ok(());
        }
        *duplicate = Duplicate::SeenSince(seen_since);
        if seen_since.elapsed() < cluster.connection.session_timeout() + Duration::from_secs(2) {
            return Err(Fault::Kafka("an earlier process of this instance is still in the group".into()));
        }
        Err(Fault::Fatal(
            "another running instance has a copy of this state directory. \
             Delete the file `instance` in this one, and start again"
                .into(),
        ))
    }
}
