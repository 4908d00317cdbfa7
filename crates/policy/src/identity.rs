//! A user as the name service describes them.

use serde::{Deserialize, Serialize};

/// A user or a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Named {
    pub id: u32,
    /// The id in decimal, where the name service has no name for it.
    pub name: String,
}

impl Named {
    pub fn nameless(id: u32) -> Self {
        Self { id, name: id.to_string() }
    }

    /// The two ways in which a policy can refer to it.
    pub fn spellings(&self) -> [String; 2] {
        [self.name.clone(), self.id.to_string()]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub user: Named,
    /// The primary group first. Empty for a uid that the name service does not know.
    pub groups: Vec<Named>,
}

impl Identity {
    pub fn unknown(uid: u32) -> Self {
        Self { user: Named::nameless(uid), groups: Vec::new() }
    }
}
