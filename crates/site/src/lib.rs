//! The controller's host as slurm-quota sees it: policy files and the name service.
#![forbid(unsafe_code)]

mod directory;
mod grant_file;
mod known_users;
mod last_good;
mod name_service;
mod stamp;
mod state_file;
mod unresolved;
mod watch;
mod writers;

pub use directory::{Directory, NoSuchUser, spawn_without_signals};
pub use grant_file::{Event, GrantFile, parse_grants};
pub use known_users::KnownUsers;
pub use name_service::{NameService, look_up_user};
pub use stamp::folder_stamp;
pub use unresolved::Unresolved;
pub use watch::{PolicyUpdate, PolicyWatch};
