//! Runs a cluster's past jobs through a policy.
