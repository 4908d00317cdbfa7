//! `squota web`.
