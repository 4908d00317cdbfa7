//! `squota replay`.
