//! The cluster's own Unix users and groups, as files for `libnss_wrapper`.

use std::collections::BTreeMap;
use std::fmt::Write;

use nix::unistd::{Gid, Group, Uid, User};

const FIRST_ID: u32 = 61_001;

#[derive(Clone)]
pub(crate) struct Account {
    pub uid: u32,
    /// The primary group, then the secondary ones.
    pub gids: Vec<u32>,
}

#[derive(Clone)]
pub(crate) struct Accounts {
    /// Whoever started the cluster, and so its SlurmUser.
    pub caller: String,
    users: BTreeMap<String, Account>,
    groups: BTreeMap<String, u32>,
}

impl Accounts {
    pub fn new() -> Self {
        let (uid, gid) = (Uid::current(), Gid::current());
        let caller = User::from_uid(uid).ok().flatten().map_or("admin".into(), |user| user.name);
        let group = Group::from_gid(gid).ok().flatten().map_or("admin".into(), |group| group.name);
        let mut accounts = Self { caller, users: BTreeMap::new(), groups: BTreeMap::new() };
        for (user, uid, group, gid) in [
            ("root".into(), 0, "root".into(), 0),
            ("nobody".into(), 65_534, "nogroup".into(), 65_534),
            (accounts.caller.clone(), uid.as_raw(), group, gid.as_raw()),
        ] {
            accounts.users.insert(user, Account { uid, gids: vec![gid] });
            accounts.groups.insert(group, gid);
        }
        accounts.set("alice", &["phys"]);
        accounts.set("bob", &["phys"]);
        accounts.set("carol", &["chem"]);
        accounts.set("dave", &["chem"]);
        accounts.set("erin", &["bio", "phys"]);
        accounts
    }

    /// Adds a user, or changes their groups.
    pub fn set(&mut self, name: &str, groups: &[&str]) {
        assert!(!groups.is_empty(), "user {name} needs a primary group");
        let gids = groups.iter().map(|group| {
            let unused = new_id(self.groups.len());
            *self.groups.entry((*group).to_owned()).or_insert(unused)
        });
        let gids = gids.collect();
        let uid = self.users.get(name).map_or(new_id(self.users.len()), |known| known.uid);
        self.users.insert(name.to_owned(), Account { uid, gids });
    }

    pub fn user(&self, name: &str) -> Account {
        self.users.get(name).unwrap_or_else(|| panic!("the cluster has no user {name}")).clone()
    }

    pub fn gid(&self, group: &str) -> u32 {
        *self.groups.get(group).unwrap_or_else(|| panic!("the cluster has no group {group}"))
    }

    pub fn passwd_file(&self, home: &str) -> String {
        self.users.iter().fold(String::new(), |mut file, (name, Account { uid, gids })| {
            let _ = writeln!(file, "{name}:x:{uid}:{}::{home}:/bin/bash", gids[0]);
            file
        })
    }

    pub fn group_file(&self) -> String {
        let mut members = BTreeMap::<u32, Vec<&str>>::new();
        for (name, account) in &self.users {
            for gid in &account.gids[1..] {
                members.entry(*gid).or_default().push(name);
            }
        }
        self.groups.iter().fold(String::new(), |mut file, (name, gid)| {
            let members = members.remove(gid).unwrap_or_default().join(",");
            let _ = writeln!(file, "{name}:x:{gid}:{members}");
            file
        })
    }
}

/// Steps over 65534 and 65535, which stand for nobody and for no id.
fn new_id(taken: usize) -> u32 {
    let id = FIRST_ID + taken as u32;
    if id < 65_534 { id } else { id + 2 }
}
