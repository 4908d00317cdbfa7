//! `squota why`.
