//! What the plugin's threads follow: the policy file, and whether they are still wanted.

pub mod generation;
pub mod policy;
