//! Admin requests, with the brokers' error messages.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, TopicPartitionList};

use super::{Error, Owned, c_string, millis, slice, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Differs when a topic was deleted and made again.
    pub id: String,
    pub partitions: u32,
    pub replicas: u32,
    /// Whether this principal may read it and write it.
    pub readable: bool,
    pub writable: bool,
}

/// A topic's settings, by name.
pub type Config = BTreeMap<String, ConfigEntry>;

#[derive(Clone, Debug)]
pub struct ConfigEntry {
    pub value: String,
    /// False for the cluster's default.
    pub is_set_on_topic: bool,
}

#[derive(Clone, Debug)]
pub struct NewTopic<'a> {
    pub name: &'a str,
    pub partitions: u32,
    pub replicas: u32,
    pub config: Vec<(&'static str, &'a str)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Real,
    /// The broker only says whether it would do it.
    Trial,
}

/// One answer for each name, in order. Names must not repeat.
pub fn describe_topics<C: ClientContext>(
    client: &Client<C>,
    names: &[&str],
    timeout: Duration,
) -> Result<Vec<Result<Description, Error>>, Error> {
    let c_names = names.iter().map(|name| c_string(name)).collect::<Result<Vec<CString>, _>>()?;
    let mut pointers: Vec<_> = c_names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the request copies the names. All that is read belongs to `answer`, and is copied.
    unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy)?;
        let answer = ask(client, Attempt::Real, timeout, |client, options, queue| {
            let _ = Error::take(sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1));
            sys::rd_kafka_DescribeTopics(client, topics.ptr(), options, queue);
        })?;
        let found = items(|count| sys::rd_kafka_DescribeTopics_result_topics(answer.ptr(), count));
        let describe = |name: &&str| {
            let topic =
                found.iter().find(|&&topic| text(sys::rd_kafka_TopicDescription_name(topic)) == *name);
            description(*topic.ok_or(RDKafkaErrorCode::BadMessage)?)
        };
        Ok(names.iter().map(describe).collect())
    }
}

/// # Safety
/// `topic` is live.
unsafe fn description(topic: *const sys::rd_kafka_TopicDescription_t) -> Result<Description, Error> {
    use sys::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_READ, RD_KAFKA_ACL_OPERATION_WRITE};
    // SAFETY: by this function's contract.
    unsafe {
        Error::copy(sys::rd_kafka_TopicDescription_error(topic))?;
        let partitions = items(|count| sys::rd_kafka_TopicDescription_partitions(topic, count));
        let first = *partitions.first().ok_or(RDKafkaErrorCode::LeaderNotAvailable)?;
        let rights =
            items(|count| sys::rd_kafka_TopicDescription_authorized_operations(topic, count).cast_mut());
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let (high, low) =
            (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        Ok(Description {
            id: format!("{high:016x}{low:016x}"),
            partitions: partitions.len() as u32,
            replicas: items(|count| sys::rd_kafka_TopicPartitionInfo_replicas(first, count)).len() as u32,
            // A broker that does not say lists nothing.
            readable: rights.is_empty() || rights.contains(&RD_KAFKA_ACL_OPERATION_READ),
            writable: rights.is_empty() || rights.contains(&RD_KAFKA_ACL_OPERATION_WRITE),
        })
    }
}

/// One answer for each topic, in order.
pub fn create_topics<C: ClientContext>(
    client: &Client<C>,
    topics: &[NewTopic],
    attempt: Attempt,
    timeout: Duration,
) -> Result<Vec<Result<(), Error>>, Error> {
    let owned = topics.iter().map(new_topic).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = owned.iter().map(Owned::ptr).collect();
    // SAFETY: the request copies the topics. All that is read belongs to `answer`, and is copied.
    unsafe {
        let answer = ask(client, attempt, timeout, |client, options, queue| {
            sys::rd_kafka_CreateTopics(client, pointers.as_mut_ptr(), pointers.len(), options, queue);
        })?;
        let results = items(|count| sys::rd_kafka_CreateTopics_result_topics(answer.ptr(), count));
        Ok(topics.iter().map(|topic| topic_result(results, topic.name)).collect())
    }
}

fn new_topic(topic: &NewTopic) -> Result<Owned<sys::rd_kafka_NewTopic_t>, Error> {
    let (name, partitions, replicas) =
        (c_string(topic.name)?, topic.partitions as i32, topic.replicas as i32);
    // SAFETY: the calls copy the strings.
    unsafe {
        let new = sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
        let new = Owned::new(new, sys::rd_kafka_NewTopic_destroy)?;
        for (name, value) in &topic.config {
            let (name, value) = (c_string(name)?, c_string(value)?);
            Error::check(sys::rd_kafka_NewTopic_set_config(new.ptr(), name.as_ptr(), value.as_ptr()))?;
        }
        Ok(new)
    }
}

/// `partitions` is the count that the topic is to have.
pub fn create_partitions<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    partitions: u32,
    timeout: Duration,
) -> Result<(), Error> {
    let name = c_string(topic)?;
    // SAFETY: the calls copy the name and the request. All that is read belongs to `answer`.
    unsafe {
        let new = sys::rd_kafka_NewPartitions_new(name.as_ptr(), partitions as usize, ptr::null_mut(), 0);
        let new = Owned::new(new, sys::rd_kafka_NewPartitions_destroy)?;
        let answer = ask(client, Attempt::Real, timeout, |client, options, queue| {
            sys::rd_kafka_CreatePartitions(client, &mut new.ptr(), 1, options, queue);
        })?;
        topic_result(items(|count| sys::rd_kafka_CreatePartitions_result_topics(answer.ptr(), count)), topic)
    }
}

/// # Safety
/// The `results` are live.
unsafe fn topic_result(results: &[*const sys::rd_kafka_topic_result_t], name: &str) -> Result<(), Error> {
    // SAFETY: by this function's contract.
    unsafe {
        let result = results.iter().find(|&&result| text(sys::rd_kafka_topic_result_name(result)) == name);
        let result = *result.ok_or(RDKafkaErrorCode::BadMessage)?;
        check_with_message(
            sys::rd_kafka_topic_result_error(result),
            sys::rd_kafka_topic_result_error_string(result),
        )
    }
}

/// One answer for each topic, in order.
pub fn describe_configs<C: ClientContext>(
    client: &Client<C>,
    topics: &[&str],
    timeout: Duration,
) -> Result<Vec<Result<Config, Error>>, Error> {
    let owned = topics.iter().map(|topic| topic_resource(topic)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = owned.iter().map(Owned::ptr).collect();
    // SAFETY: the request copies the resources. All that is read belongs to `answer`, and is copied.
    unsafe {
        let answer = ask(client, Attempt::Real, timeout, |client, options, queue| {
            sys::rd_kafka_DescribeConfigs(client, pointers.as_mut_ptr(), pointers.len(), options, queue);
        })?;
        let resources = items(|count| sys::rd_kafka_DescribeConfigs_result_resources(answer.ptr(), count));
        let entry = |&entry: &*const sys::rd_kafka_ConfigEntry_t| {
            let (value, source) =
                (sys::rd_kafka_ConfigEntry_value(entry), sys::rd_kafka_ConfigEntry_source(entry));
            let is_set_on_topic =
                source == sys::rd_kafka_ConfigSource_t::RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG;
            let name = text(sys::rd_kafka_ConfigEntry_name(entry));
            (!value.is_null()).then(|| (name, ConfigEntry { value: text(value), is_set_on_topic }))
        };
        let config = |topic: &&str| {
            let resource = resource_result(resources, topic)?;
            Ok(items(|count| sys::rd_kafka_ConfigResource_configs(resource, count))
                .iter()
                .filter_map(entry)
                .collect())
        };
        Ok(topics.iter().map(config).collect())
    }
}

/// Leaves the topic's other settings as they are.
pub fn set_topic_config<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    (name, value): (&str, &str),
    attempt: Attempt,
    timeout: Duration,
) -> Result<(), Error> {
    let (resource, name, value) = (topic_resource(topic)?, c_string(name)?, c_string(value)?);
    // SAFETY: the calls copy the strings and the resource. All that is read belongs to `answer`.
    unsafe {
        let set = sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
        Error::take(sys::rd_kafka_ConfigResource_add_incremental_config(
            resource.ptr(),
            name.as_ptr(),
            set,
            value.as_ptr(),
        ))?;
        let answer = ask(client, attempt, timeout, |client, options, queue| {
            sys::rd_kafka_IncrementalAlterConfigs(client, &mut resource.ptr(), 1, options, queue);
        })?;
        let resources =
            items(|count| sys::rd_kafka_IncrementalAlterConfigs_result_resources(answer.ptr(), count));
        resource_result(resources, topic).map(drop)
    }
}

/// The inner error is that of the first partition that failed.
pub fn delete_records<C: ClientContext>(
    client: &Client<C>,
    before: &TopicPartitionList,
    timeout: Duration,
) -> Result<Result<(), Error>, Error> {
    // SAFETY: the calls copy the list and the request. All that is read belongs to `answer`, and is copied.
    unsafe {
        let request = sys::rd_kafka_DeleteRecords_new(before.ptr());
        let request = Owned::new(request, sys::rd_kafka_DeleteRecords_destroy)?;
        let answer = ask(client, Attempt::Real, timeout, |client, options, queue| {
            sys::rd_kafka_DeleteRecords(client, &mut request.ptr(), 1, options, queue);
        })?;
        let list = sys::rd_kafka_DeleteRecords_result_offsets(answer.ptr()).as_ref();
        let list = list.ok_or(RDKafkaErrorCode::BadMessage)?;
        Ok(slice(list.elems, list.cnt as usize).unwrap_or_default().iter().try_for_each(|it| {
            let partition = format!("partition {} of {}", it.partition, text(it.topic));
            Error::check(it.err).map_err(|error| Error { text: format!("{partition}: {error}"), ..error })
        }))
    }
}

fn topic_resource(topic: &str) -> Result<Owned<sys::rd_kafka_ConfigResource_t>, Error> {
    let (kind, topic) = (sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, c_string(topic)?);
    // SAFETY: the call copies the name.
    unsafe {
        let resource = sys::rd_kafka_ConfigResource_new(kind, topic.as_ptr());
        Ok(Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)?)
    }
}

/// # Safety
/// The `resources` are live.
unsafe fn resource_result(
    resources: &[*const sys::rd_kafka_ConfigResource_t],
    name: &str,
) -> Result<*const sys::rd_kafka_ConfigResource_t, Error> {
    // SAFETY: by this function's contract.
    unsafe {
        let resource = resources.iter().find(|&&it| text(sys::rd_kafka_ConfigResource_name(it)) == name);
        let resource = *resource.ok_or(RDKafkaErrorCode::BadMessage)?;
        check_with_message(
            sys::rd_kafka_ConfigResource_error(resource),
            sys::rd_kafka_ConfigResource_error_string(resource),
        )?;
        Ok(resource)
    }
}

/// # Safety
/// `message` is null or ends in a NUL.
unsafe fn check_with_message(code: sys::rd_kafka_resp_err_t, message: *const c_char) -> Result<(), Error> {
    // SAFETY: by this function's contract.
    let text = unsafe { text(message) };
    Error::check(code).map_err(|plain| if text.is_empty() { plain } else { Error { text, ..plain } })
}

/// Sends one request and waits for its answer.
fn ask<C: ClientContext>(
    client: &Client<C>,
    attempt: Attempt,
    timeout: Duration,
    send: impl FnOnce(*mut sys::rd_kafka_t, *mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
) -> Result<Owned<sys::rd_kafka_event_t>, Error> {
    let (client, no_text) = (client.native_ptr(), ptr::null_mut());
    // SAFETY: the client is live, and the queue, the options and the answer are ours.
    unsafe {
        let queue = Owned::new(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy)?;
        let options = sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy)?;
        let (timeout_ms, broker_timeout_ms) = (millis(timeout), millis(timeout * 2 / 3));
        let (raw, is_trial) = (options.ptr(), (attempt == Attempt::Trial).into());
        Error::check(sys::rd_kafka_AdminOptions_set_request_timeout(raw, timeout_ms, no_text, 0))?;
        Error::check(sys::rd_kafka_AdminOptions_set_operation_timeout(raw, broker_timeout_ms, no_text, 0))?;
        Error::check(sys::rd_kafka_AdminOptions_set_validate_only(raw, is_trial, no_text, 0))?;
        send(client, raw, queue.ptr());
        let answer = sys::rd_kafka_queue_poll(queue.ptr(), millis(timeout * 2));
        let answer = Owned::new(answer, sys::rd_kafka_event_destroy);
        let answer = answer.map_err(|_| RDKafkaErrorCode::OperationTimedOut)?;
        check_with_message(
            sys::rd_kafka_event_error(answer.ptr()),
            sys::rd_kafka_event_error_string(answer.ptr()),
        )?;
        Ok(answer)
    }
}

/// # Safety
/// `get` returns null, or an array that outlives `'a` and whose length it stores.
unsafe fn items<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let start = get(&mut count);
    // SAFETY: by this function's contract.
    unsafe { slice(start, count) }.unwrap_or_default()
}
