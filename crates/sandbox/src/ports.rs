//! Ports for one cluster, safe among any number of clusters in any number of processes.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

/// Below the kernel's ephemeral range, so that no outgoing connection takes one meanwhile.
const FIRST: u16 = 12_000;
const BLOCKS: u16 = 300;
const BLOCK_SIZE: u16 = 64;
const FIRST_NODE: u16 = 3;

/// A block of ports. Listening on its first one is what keeps other clusters out of it.
pub(crate) struct Ports {
    base: u16,
    _claim: TcpListener,
}

impl Ports {
    pub const MAX_NODES: usize = (BLOCK_SIZE - FIRST_NODE) as usize;

    pub fn claim() -> Result<Self> {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        (0..BLOCKS)
            .map(|block| FIRST + block * BLOCK_SIZE)
            .find_map(|base| {
                let claim = bind(base)?;
                let free = (base + 1..base + BLOCK_SIZE).all(|port| bind(port).is_some());
                free.then_some(Self { base, _claim: claim })
            })
            .context("no block of loopback ports is free")
    }

    pub fn controller(&self) -> u16 {
        self.base + 1
    }

    pub fn database(&self) -> u16 {
        self.base + 2
    }

    pub fn node(&self, index: usize) -> u16 {
        assert!(index < Self::MAX_NODES, "at most {} nodes can run slurmd", Self::MAX_NODES);
        self.base + FIRST_NODE + index as u16
    }
}
