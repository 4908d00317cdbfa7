//! Users and groups as this host's name service knows them.

use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::User;
use quota_policy::Set;
use quota_policy::identity::{Identity, Named};
use quota_policy::policy::Who;

pub fn uid(name: &str) -> Result<u32> {
    let named = User::from_name(name).ok().flatten().map(|user| user.uid.as_raw());
    named.or(name.parse().ok()).with_context(|| format!("there is no user {name}"))
}

pub fn user(name: &str) -> Result<Named> {
    let id = uid(name)?;
    let known = User::from_uid(id.into()).ok().flatten();
    Ok(known.map_or_else(|| Named::nameless(id), |user| Named { id, name: user.name }))
}

pub fn group(name: &str) -> Result<Named> {
    let known =
        uzers::get_group_by_name(name).or_else(|| uzers::get_group_by_gid(name.parse().ok()?));
    let known =
        known.map(|group| Named { id: group.gid(), name: group.name().to_string_lossy().into() });
    known
        .or(name.parse().ok().map(Named::nameless))
        .with_context(|| format!("there is no group {name}"))
}

pub fn identity(name: &str) -> Option<Identity> {
    quota_site::look_up_user(uid(name).ok()?).ok()
}

pub fn exists(who: &Who) -> Result<()> {
    match who {
        Who::Everyone => Ok(()),
        Who::User(name) => uid(name).map(drop),
        Who::Group(name) => group(name).map(drop),
    }
}

/// The users and groups that the name service lists. It may know more than it lists.
pub fn listed() -> Set<Who> {
    let names = |database, who: fn(String) -> Who| {
        let listing = Command::new("getent").arg(database).output().map(|it| it.stdout);
        let listing = String::from_utf8_lossy(&listing.unwrap_or_default()).into_owned();
        listing
            .lines()
            .filter_map(|line| Some(who(line.split_once(':')?.0.into())))
            .collect::<Vec<_>>()
    };
    names("passwd", Who::User).into_iter().chain(names("group", Who::Group)).collect()
}
