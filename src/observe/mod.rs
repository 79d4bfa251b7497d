//! Metrics, traces and HTTP.
