//! Two admin requests.

use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;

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
        let answer = ask(client, timeout, |client, options, queue| {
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

/// Leaves the topic's other settings as they are.
pub fn set_topic_config<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    (name, value): (&str, &str),
    timeout: Duration,
) -> Result<(), Error> {
    let (topic, name, value) = (c_string(topic)?, c_string(name)?, c_string(value)?);
    // SAFETY: the calls copy the strings and the resource. All that is read belongs to `answer`.
    unsafe {
        let resource = sys::rd_kafka_ConfigResource_new(
            sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
            topic.as_ptr(),
        );
        let resource = Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)?;
        let set = sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
        Error::take(sys::rd_kafka_ConfigResource_add_incremental_config(
            resource.ptr(),
            name.as_ptr(),
            set,
            value.as_ptr(),
        ))?;
        let answer = ask(client, timeout, |client, options, queue| {
            sys::rd_kafka_IncrementalAlterConfigs(client, &mut resource.ptr(), 1, options, queue);
        })?;
        let resources =
            items(|count| sys::rd_kafka_IncrementalAlterConfigs_result_resources(answer.ptr(), count));
        resources.iter().try_for_each(|&resource| Error::check(sys::rd_kafka_ConfigResource_error(resource)))
    }
}

/// Sends one request and waits for its answer.
fn ask<C: ClientContext>(
    client: &Client<C>,
    timeout: Duration,
    send: impl FnOnce(*mut sys::rd_kafka_t, *mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
) -> Result<Owned<sys::rd_kafka_event_t>, Error> {
    let client = client.native_ptr();
    // SAFETY: the client is live, and the queue, the options and the answer are ours.
    unsafe {
        let queue = Owned::new(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy)?;
        let options = sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy)?;
        Error::check(sys::rd_kafka_AdminOptions_set_request_timeout(
            options.ptr(),
            millis(timeout),
            ptr::null_mut(),
            0,
        ))?;
        send(client, options.ptr(), queue.ptr());
        let answer = Owned::new(
            sys::rd_kafka_queue_poll(queue.ptr(), millis(timeout * 2)),
            sys::rd_kafka_event_destroy,
        );
        let answer = answer.map_err(|_| RDKafkaErrorCode::OperationTimedOut)?;
        Error::check(sys::rd_kafka_event_error(answer.ptr()))?;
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
