//! How a query travels in a batch script, and its reply in the message that refuses that script.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Query;

/// How the script of a query starts.
pub const PREFIX: &str = "#!/bin/sh\n#squota:1 ";
const REPLY: &str = "squota:1 ";

pub fn script(query: &Query) -> serde_json::Result<String> {
    Ok(format!("{PREFIX}{}\n", serde_json::to_string(query)?))
}

/// Reads what follows [`PREFIX`]. A plugin before ours may have added lines to the script.
pub fn query(rest: &str) -> Result<Query, String> {
    serde_json::from_str(rest.lines().next().unwrap_or_default())
        .map_err(|_| "the plugin does not know this query; is squota of its version?".to_owned())
}

pub fn message(reply: Result<impl Serialize, String>) -> String {
    format!("{REPLY}{}", serde_json::to_string(&reply).unwrap_or_default())
}

/// The reply among all that `sbatch` printed.
pub fn reply_in<T: DeserializeOwned>(printed: &str) -> Option<Result<T, String>> {
    let (_, json) = printed.lines().find_map(|line| line.split_once(REPLY))?;
    Some(serde_json::from_str(json).unwrap_or_else(|error| {
        Err(format!("the plugin's reply is not understood ({error}); is squota of its version?"))
    }))
}
