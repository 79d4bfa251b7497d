//! Seeded writes to one table, with the changes that Debezium must report for them.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;

/// Each row's `qty`, by its id.
pub type Rows = BTreeMap<u32, u32>;

/// The ids that each of two concurrent sessions writes. They never share a row, so each row's order is known.
pub const SESSION_IDS: [Range<u32>; 2] = [1..21, 21..41];
/// This row is updated after each round. Its change shows that the connector has caught up.
pub const MARKER_ID: u32 = 0;
const ALL_IDS: Range<u32> = MARKER_ID..SESSION_IDS[1].end;
/// Few values, so that equal updates and A-B-A are common.
const QUANTITIES: Range<u32> = 0..3;
const TRANSACTIONS_PER_SESSION: usize = 150;
const MOST_STATEMENTS: usize = 7;
/// A key change is a delete, a tombstone and a create.
pub const MOST_CHANGES_PER_TRANSACTION: u64 = 3 * MOST_STATEMENTS as u64;

#[derive(Clone, Copy)]
pub enum Statement {
    Insert { id: u32, qty: u32 },
    Update { id: u32, qty: u32 },
    Replace { id: u32, qty: u32 },
    Delete { id: u32 },
    ChangeKey { id: u32, new_id: u32, qty: u32 },
    Truncate,
}

pub type Transaction = Vec<Statement>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create(u32),
    Update(u32),
    Delete,
    Tombstone,
    Truncate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub operation: Operation,
    /// Whether the database gives this change the same position as the others of its transaction.
    pub shares_position: bool,
}

pub struct History {
    /// Each row's changes in order, by its id. A truncate is a change of every row.
    pub by_row: BTreeMap<u32, Vec<Change>>,
    /// The number of changes, in which a truncate counts once.
    pub count: u64,
}

impl History {
    pub fn new() -> Self {
        Self { by_row: ALL_IDS.map(|id| (id, Vec::new())).collect(), count: 0 }
    }

    /// A truncate has no id.
    pub fn push(&mut self, id: Option<u32>, change: Change) {
        self.count += 1;
        match id {
            Some(id) => self.by_row.entry(id).or_default().push(change),
            None => self.by_row.values_mut().for_each(|changes| changes.push(change)),
        }
    }
}

/// Where the databases differ in what they report.
#[derive(Clone, Copy)]
pub struct Reporting {
    /// Whether an update that changes nothing is reported. A replace always is.
    pub equal_updates: bool,
    pub one_position_per_transaction: bool,
}

pub struct Workload {
    pub history: History,
    rows: Rows,
    reporting: Reporting,
    random: Rng,
}

impl Workload {
    pub fn new(reporting: Reporting, random: Rng) -> Self {
        Self { history: History::new(), rows: Rows::new(), reporting, random }
    }

    /// The rows that exist before the connector starts. Its snapshot reads them, so they are not changes.
    pub fn initial_rows(&mut self) -> Transaction {
        self.rows = ALL_IDS.step_by(2).map(|id| (id, 0)).collect();
        self.rows.iter().map(|(&id, &qty)| Statement::Insert { id, qty }).collect()
    }

    pub fn session(&mut self, ids: &Range<u32>) -> Vec<Transaction> {
        (0..TRANSACTIONS_PER_SESSION).map(|_| self.transaction(ids)).collect()
    }

    /// Truncates the table, and loads the same rows again.
    pub fn reload(&mut self) -> Transaction {
        let inserts = self.rows.iter().map(|(&id, &qty)| Statement::Insert { id, qty });
        let transaction: Transaction = [Statement::Truncate].into_iter().chain(inserts).collect();
        transaction.iter().for_each(|&statement| self.apply(statement, true));
        transaction
    }

    /// Also returns the marker row's new `qty`, which the row has never had.
    pub fn marker(&mut self) -> (Transaction, u32) {
        let qty = self.rows[&MARKER_ID] + 1;
        let update = Statement::Update { id: MARKER_ID, qty };
        self.apply(update, false);
        (vec![update], qty)
    }

    fn transaction(&mut self, ids: &Range<u32>) -> Transaction {
        let length = if self.random.bool() { 1 } else { self.random.usize(2..=MOST_STATEMENTS) };
        let mut id = self.random.u32(ids.clone());
        let mut transaction = Vec::new();
        for _ in 0..length {
            // Most statements write the same row as the one before.
            if self.random.u8(..3) == 0 {
                id = self.random.u32(ids.clone());
            }
            let statement = self.statement(id, ids, length > 1);
            self.apply(statement, length > 1);
            transaction.push(statement);
        }
        transaction
    }

    fn statement(&mut self, id: u32, ids: &Range<u32>, in_transaction: bool) -> Statement {
        let qty = self.random.u32(QUANTITIES);
        let Some(&old_qty) = self.rows.get(&id) else { return Statement::Insert { id, qty } };
        let new_id = self.random.u32(ids.clone());
        match self.random.u8(..8) {
            // MongoDB needs a transaction to change a key.
            0 | 1 if in_transaction && !self.rows.contains_key(&new_id) => {
                Statement::ChangeKey { id, new_id, qty: old_qty }
            }
            2 | 3 => Statement::Delete { id },
            4 => Statement::Replace { id, qty },
            _ => Statement::Update { id, qty },
        }
    }

    fn apply(&mut self, statement: Statement, in_transaction: bool) {
        let shares_position = in_transaction && self.reporting.one_position_per_transaction;
        let mut expect = |id, operation| self.history.push(id, Change { operation, shares_position });
        match statement {
            Statement::Insert { id, qty } => {
                self.rows.insert(id, qty);
                expect(Some(id), Operation::Create(qty));
            }
            Statement::Update { id, qty } if self.rows[&id] == qty && !self.reporting.equal_updates => {}
            Statement::Update { id, qty } | Statement::Replace { id, qty } => {
                self.rows.insert(id, qty);
                expect(Some(id), Operation::Update(qty));
            }
            Statement::Delete { id } => {
                self.rows.remove(&id);
                expect(Some(id), Operation::Delete);
                expect(Some(id), Operation::Tombstone);
            }
            Statement::ChangeKey { id, new_id, qty } => {
                self.apply(Statement::Delete { id }, in_transaction);
                self.apply(Statement::Insert { id: new_id, qty }, in_transaction);
            }
            Statement::Truncate => {
                self.rows.clear();
                expect(None, Operation::Truncate);
            }
        }
    }
}
