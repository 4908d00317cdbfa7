//! `squota grant`.
